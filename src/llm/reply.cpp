#include "llm/reply.h"

#include "os/threads.h"

namespace flashmoon::llm {

PendingReply::PendingReply(Runner& runner, Job job, const Tokenizer& tokenizer,
                           const GenerateOptions& options, ReplyKind kind,
                           std::span<const Token> shown)
    : options_(options),
      result_{.ids = {}, .logprobs = {}, .text = {}, .prompt_tokens = std::ssize(job.prompt)},
      text_(tokenizer, job.prompt, options, kind, shown),
      ticket_(runner.submit(std::move(job))) {}

Async<bool> PendingReply::catch_up() {
  if (has_ended_) co_return true;
  const Progress progress = ticket_.look();
  result_.reused_tokens = progress.reused.value_or(0);
  result_.drafted_tokens = progress.drafted;
  result_.accepted_tokens = progress.accepted;
  for (const Chosen& chosen : progress.tokens) {
    const bool is_last = progress.finish && &chosen == &progress.tokens.back();
    if (add(chosen, is_last && progress.finish == FinishReason::stop))
      co_return end(FinishReason::stop);
    if (!is_last && co_await is_cancelled()) co_return end(FinishReason::cancelled);
  }
  if (progress.failure) std::rethrow_exception(progress.failure);
  if (progress.finish) co_return end(*progress.finish);
  if (progress.tokens.empty() && co_await is_cancelled()) co_return end(FinishReason::cancelled);
  if (progress.reused && result_.ids.empty()) tell_of_prompt(progress.read);
  co_return false;
}

void PendingReply::tell_of_prompt(int64_t read) {
  if (std::exchange(told_, read) != read && options_.on_prompt) {
    options_.on_prompt(read, result_.prompt_tokens);
  }
}

bool PendingReply::add(const Chosen& chosen, bool is_end_token) {
  const double seconds = elapsed_.seconds();
  if (result_.ids.empty()) {
    result_.prefill_seconds = seconds;
    tell_of_prompt(result_.prompt_tokens);
  }
  result_.decode_seconds = seconds - result_.prefill_seconds;
  result_.ids.push_back(chosen.token);
  if (options_.logprobs) result_.logprobs.push_back(chosen.logprob);
  if (options_.top_logprobs > 0) result_.top_logprobs.push_back(chosen.alternatives);
  return !is_end_token && text_.push(chosen.token);
}

/// A host with an event loop hears of cancelling, and of new requests, only if it is given a turn.
Async<bool> PendingReply::is_cancelled() {
  co_await os::yield_to_host();
  co_return options_.cancelled&& options_.cancelled();
}

bool PendingReply::end(FinishReason reason) {
  ticket_.cancel();
  result_.finish_reason = reason;
  result_.text = text_.finish();
  return has_ended_ = true;
}

Job job_for(const Blueprint& model, std::span<const Token> prompt, const GenerateOptions& options,
            ReplyKind kind) {
  const GenerationDefaults& defaults = model.defaults;
  Job job{.prompt = {prompt.begin(), prompt.end()},
          .sampling = options.sampling.value_or(defaults.sampling),
          .max_tokens = options.max_tokens.value_or(defaults.max_tokens.value_or(INT64_MAX)),
          .end_tokens = defaults.end_tokens,
          .top_logprobs = options.top_logprobs};
  for (const auto& [token, bias] : options.logit_bias) job.biases.push_back({token, bias});
  if (kind != ReplyKind::continuation && model.end_of_turn) {
    job.end_tokens.push_back(*model.end_of_turn);
  }
  return job;
}

Async<std::vector<Generation>> complete(Runner& runner, std::list<PendingReply>& replies) {
  for (bool have_ended = false; !have_ended;) {
    const int turn = runner.turn();
    have_ended = true;
    for (PendingReply& reply : replies) have_ended &= co_await reply.catch_up();
    if (!have_ended) co_await runner.advance(turn);
  }
  std::vector<Generation> results;
  for (PendingReply& reply : replies) results.push_back(reply.take());
  co_return results;
}

}  // namespace flashmoon::llm
