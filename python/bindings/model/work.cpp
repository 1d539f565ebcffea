#include "work.h"

#include "core/stopwatch.h"

namespace flashmoon::python {
namespace {

/// Taking the GIL for each token would leave the engine idle while other threads have it.
constexpr double kSecondsWithoutGil = 0.05;

class CompletionWork final : public Work {
 public:
  explicit CompletionWork(completion::Completion completion) : completion_(std::move(completion)) {}

  bool has_ended() const override { return completion_.has_ended(); }
  nb::object finish() override { return to_str(completion_.response()); }

 private:
  bool step() override {
    chunks_ = completion_.advance().get();
    return !chunks_.empty();
  }

  nb::list take_news() override {
    nb::list news;
    for (const std::string& chunk : std::exchange(chunks_, {})) news.append(to_str(chunk));
    return news;
  }

  completion::Completion completion_;
  std::vector<std::string> chunks_;
};

}  // namespace

nb::list Work::advance() {
  {
    const Unlocked unlocked;
    const Stopwatch elapsed;
    while (!has_ended() && !step() && elapsed.seconds() < kSecondsWithoutGil) {
    }
  }
  issue_device_warning();
  return take_news();
}

std::unique_ptr<Work> start_completion(const LoadedModel& loaded, bool is_chat,
                                       nb::handle request) {
  using enum completion::Endpoint;
  const std::string json = read_string("the request", request);
  const Unlocked unlocked;
  return std::make_unique<CompletionWork>(
      loaded.completer.start(is_chat ? chat : text, json).get());
}

}  // namespace flashmoon::python
