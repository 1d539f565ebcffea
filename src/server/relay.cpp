#include "server/relay.h"

namespace flashmoon::server {
namespace {

ApiError client_left() { return {kClientLeft, "", "the client has closed the connection"}; }

/// A completion that has its places in the queue. Dropping it frees them, and its pages.
class Run {
 public:
  Run(completion::Endpoint endpoint, std::string_view body, ServedModel& model,
      Admission& admission, const Request& request, Record& record)
      : model_(model),
        request_(request),
        record_(record),
        places_(admission),
        loaded_(model.get()),
        completion_(loaded_->start(endpoint, body).get()) {
    places_.grow_to(completion_.choices());
  }

  const completion::Completion& completion() const { return completion_; }

  std::vector<std::string> advance() {
    look_for_client();
    try {
      std::vector<std::string> chunks = completion_.advance().get();
      const completion::Usage& usage = record_.usage.emplace(completion_.usage());
      if (!record_.first_token_seconds && usage.completion_tokens > 0) {
        record_.first_token_seconds = record_.elapsed.seconds();
      }
      return chunks;
    } catch (const DeviceLost&) {
      model_.lose(loaded_);
      throw;
    }
  }

 private:
  /// A GPU's steps are too short to ask the system at each.
  void look_for_client() {
    constexpr double kSecondsBetweenLooks = 0.02;
    if (since_look_.seconds() < kSecondsBetweenLooks) return;
    since_look_ = {};
    if (request_.has_client_left()) throw client_left();
  }

  ServedModel& model_;
  const Request& request_;
  Record& record_;
  Admission::Places places_;
  ServedModel::Loaded loaded_;
  completion::Completion completion_;
  Stopwatch since_look_;
};

void add_event(std::string& events, std::string_view data) {
  events.append("data: ").append(data).append("\n\n");
}

/// One write for each step. The run is dropped before the last, after which its client may at once
/// ask for its place again.
void stream_events(std::unique_ptr<Run> run, Record& record, const Response::Write& write) {
  std::string events;
  try {
    while (!run->completion().has_ended()) {
      if (!events.empty() && !write(events)) throw client_left();
      events.clear();
      for (const std::string& chunk : run->advance()) add_event(events, chunk);
    }
    add_event(events, "[DONE]");
  } catch (const std::exception&) {
    const ApiError error = ApiError::current();
    record.fail(error);
    add_event(events, error.json());
  }
  run.reset();
  write(events);
}

}  // namespace

Response relay(completion::Endpoint endpoint, ServedModel& model, Admission& admission,
               Request& request, Record& record) {
  auto run =
      std::make_unique<Run>(endpoint, request.read_body(), model, admission, request, record);
  if (!run->completion().is_streamed()) {
    while (!run->completion().has_ended()) run->advance();
    return {.body = run->completion().response()};
  }
  // A std::function must be copyable.
  const auto held = std::make_shared<std::unique_ptr<Run>>(std::move(run));
  return {.content_type = "text/event-stream",
          // The second keeps nginx from holding events back.
          .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}},
          .stream = [held, &record](const Response::Write& write) {
            stream_events(std::move(*held), record, write);
          }};
}

}  // namespace flashmoon::server
