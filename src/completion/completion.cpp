#include "completion/completion.h"

#include <algorithm>
#include <typeinfo>

#include "completion/envelope.h"
#include "completion/order_reader.h"

namespace flashmoon::completion {

using llm::Access;

struct Completer::Shared {
  Engine engine;
  std::string model_name;
  Json defaults;
  OrderReader reader{Access::state(engine.model()), engine.context()};

  Json with_defaults(Json request) const {
    Field(request).object();
    for (const auto& [name, value] : defaults.get_ref<const Json::object_t&>()) {
      if (request[name].is_null()) request[name] = value;
    }
    return request;
  }
};

class Completion::State {
 public:
  /// `owner` keeps the engine, and all that the order refers to.
  State(std::shared_ptr<const void> owner, const Engine& engine, std::string model_name,
        Order order)
      : owner_(std::move(owner)),
        runner_(Access::runner(engine)),
        model_(Access::state(engine.model())),
        order_(std::move(order)),
        envelope_(order_.endpoint, std::move(model_name), order_.settings, model_.tokenizer) {
    for (const Order::Prompt& prompt : order_.prompts) {
      for (int draw = 0; draw < order_.settings.choices_per_prompt; ++draw) submit(prompt, draw);
    }
  }

  const Settings& settings() const { return order_.settings; }
  const std::list<Choice>& choices() const { return choices_; }
  bool has_ended() const { return std::ranges::all_of(choices_, &Choice::finish_reason); }
  std::string response() const { return envelope_.response(choices_, usage()); }

  FirstChoice first_choice() const {
    const Choice& first = choices_.front();
    return {order_.prompts.front().tokens, first.read_tokens(), first.generation()};
  }

  /// A prompt counts once, however many choices it has.
  Usage usage() const {
    Usage usage;
    for (std::int64_t index = 0; const Choice& choice : choices_) {
      usage.completion_tokens += std::ssize(choice.generation().ids);
      usage.reasoning_tokens += choice.reasoning_tokens();
      if (index++ % settings().choices_per_prompt != 0) continue;
      usage.prompt_tokens += choice.generation().prompt_tokens;
      usage.cached_tokens += choice.generation().reused_tokens;
    }
    return usage;
  }

  Async<std::vector<std::string>> advance() {
    const int turn = runner_->turn();
    co_await catch_up();
    if (chunks_.empty() && !has_ended()) {
      co_await runner_->advance(turn);
      co_await catch_up();
    }
    co_return std::exchange(chunks_, {});
  }

 private:
  void submit(const Order::Prompt& prompt, int draw) {
    const llm::ReplyKind kind =
        order_.endpoint == Endpoint::chat ? llm::ReplyKind::answer : llm::ReplyKind::continuation;
    GenerateOptions options = settings().generate;
    options.sampling.value().seed += draw;
    llm::Job job = llm::job_for(model_, prompt.tokens, options, kind);
    job.claim = runner_;
    job.constraint = order_.constraint;
    if (order_.endpoint == Endpoint::chat) {
      job.end_tokens.assign(order_.end_tokens.begin(), order_.end_tokens.end());
    }
    if (settings().ignores_end) job.end_tokens.clear();
    choices_.emplace_back(
        *runner_, std::move(job), model_.tokenizer, std::move(options),
        Choice::Reading{kind, order_.syntax, order_.tools, order_.call_markers, prompt.echo});
  }

  Async<> catch_up() {
    if (has_ended()) co_return;
    for (std::size_t next = 0; Choice& choice : choices_) {
      const std::size_t index = next++;
      if (choice.finish_reason() != nullptr) continue;
      const bool had_begun = !choice.generation().ids.empty();
      const Message added = co_await choice.catch_up();
      if (!settings().is_streamed) continue;
      if (order_.endpoint == Endpoint::chat && !had_begun && !choice.generation().ids.empty()) {
        chunks_.push_back(envelope_.opening_chunk(index));
      }
      if (!added.is_empty()) chunks_.push_back(envelope_.chunk(index, added));
      if (const char* reason = choice.finish_reason()) {
        chunks_.push_back(envelope_.closing_chunk(index, reason));
      }
    }
    if (has_ended() && settings().is_streamed && settings().streams_usage) {
      chunks_.push_back(envelope_.usage_chunk(usage()));
    }
  }

  std::shared_ptr<const void> owner_;
  std::shared_ptr<llm::Runner> runner_;
  const llm::Blueprint& model_;
  Order order_;
  Envelope envelope_;
  std::list<Choice> choices_;
  std::vector<std::string> chunks_;
};

Completion::Completion(std::unique_ptr<State> state) : state_(std::move(state)) {}
Completion::Completion(Completion&&) noexcept = default;
Completion& Completion::operator=(Completion&&) noexcept = default;
Completion::~Completion() = default;

bool Completion::is_streamed() const { return state_->settings().is_streamed; }
bool Completion::has_ended() const { return state_->has_ended(); }
std::int64_t Completion::choices() const { return std::ssize(state_->choices()); }
Usage Completion::usage() const { return state_->usage(); }
FirstChoice Completion::first_choice() const { return state_->first_choice(); }
Async<std::vector<std::string>> Completion::advance() { return state_->advance(); }
std::string Completion::response() const { return state_->response(); }

Completer::Completer(Engine engine, std::string model_name, std::string_view defaults)
    : shared_(new Shared{std::move(engine), std::move(model_name),
                         Field(parse(defaults, "the defaults")).object()}) {
  // A bad default is reported now, rather than to each client.
  const llm::Blueprint& model = Access::state(shared_->engine.model());
  read_settings(Endpoint::chat, Field(shared_->defaults), model.defaults.sampling,
                model.config.vocabulary);
}

const Engine& Completer::engine() const { return shared_->engine; }

Async<Completion> Completer::start(Endpoint endpoint, std::string_view request) const {
  const std::shared_ptr<Shared> shared = shared_;
  try {
    const Json fields = shared->with_defaults(parse(request, "the request"));
    Order order = co_await shared->reader.read(endpoint, Field(fields));
    co_return Completion(std::make_unique<Completion::State>(shared, shared->engine,
                                                             shared->model_name, std::move(order)));
  } catch (const Error& error) {
    // One of a special kind has its own cause: memory, or a host that cannot fetch the grammar
    // code.
    if (typeid(error) != typeid(Error)) throw;
    throw BadRequest(error.what());
  }
}

}  // namespace flashmoon::completion
