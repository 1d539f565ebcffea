#include <algorithm>

#include "core/message.h"
#include "core/stopwatch.h"
#include "llm/context.h"
#include "llm/model_state.h"
#include "llm/reply_text.h"
#include "os/threads.h"

namespace flashmoon {

std::string to_string(FinishReason reason) {
  constexpr std::array kNames{"stop", "length", "context", "cancelled"};
  return kNames[static_cast<int>(reason)];
}

Sequence::Sequence(Model model, const SequenceOptions& options) : model_(std::move(model)) {
  const llm::ModelState& state = llm::Access::state(model_);
  context_ = std::make_unique<llm::Context>(state.network, options, state.defaults.suppressed);
}

Sequence::Sequence(Sequence&&) noexcept = default;
Sequence& Sequence::operator=(Sequence&&) noexcept = default;
Sequence::~Sequence() = default;

std::int64_t Sequence::context() const { return context_->limit(); }

Generation Sequence::generate(std::span<const Token> prompt, const GenerateOptions& options) {
  return llm::Access::generate(*this, prompt, options).get();
}

Async<Generation> llm::Access::generate(Sequence& sequence, std::span<const Token> prompt,
                                        const GenerateOptions& options,
                                        std::optional<Token> end_of_turn) {
  const ModelState& model = state(sequence.model_);
  Context& context = *sequence.context_;
  const int64_t asked = options.max_tokens.value_or(model.defaults.max_tokens.value_or(INT64_MAX));
  require(asked > 0, "max_tokens is ", asked, ", but must be at least 1");
  const int64_t allowed = std::min<int64_t>(asked, context.limit() - std::ssize(prompt));
  const Context::Request request{options.sampling.value_or(model.defaults.sampling),
                                 options.logprobs, allowed, options.cancelled, options.on_prompt};
  ReplyText text(model.tokenizer, prompt, options);

  Generation result;
  result.prompt_tokens = std::ssize(prompt);
  result.reused_tokens = context.reusable(prompt);
  const Stopwatch elapsed;
  std::optional<FinishReason> finish;
  if (!co_await context.start(prompt, request)) finish = FinishReason::cancelled;
  while (!finish) {
    const auto [token, logprob] = co_await context.next();
    const double seconds = elapsed.seconds();
    if (result.ids.empty()) {
      result.prefill_seconds = seconds;
      if (options.on_prompt) options.on_prompt(result.prompt_tokens, result.prompt_tokens);
    }
    result.decode_seconds = seconds - result.prefill_seconds;
    result.ids.push_back(token);
    if (options.logprobs) result.logprobs.push_back(logprob);

    const bool is_end =
        token == end_of_turn || std::ranges::count(model.defaults.end_tokens, token) > 0;
    if (is_end || text.push(token)) {
      finish = FinishReason::stop;
    } else if (std::ssize(result.ids) == allowed) {
      finish = allowed == asked ? FinishReason::length : FinishReason::context;
    } else if (options.cancelled) {
      co_await os::yield_to_host();
      if (options.cancelled()) finish = FinishReason::cancelled;
    }
  }
  result.finish_reason = *finish;
  result.text = text.finish();
  co_return result;
}

}  // namespace flashmoon
