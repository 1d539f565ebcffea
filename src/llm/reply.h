// One request on its caller's side: it turns the runner's tokens into text, and calls the
// callbacks.
#pragma once

#include <list>

#include "core/stopwatch.h"
#include "llm/model_state.h"
#include "llm/reply_text.h"
#include "llm/runner.h"

namespace flashmoon::llm {

class PendingReply {
 public:
  /// Submits the job. The last three are as for ReplyText.
  PendingReply(Runner& runner, Job job, const Tokenizer& tokenizer, const GenerateOptions& options,
               ReplyKind kind = ReplyKind::continuation, std::span<const Token> shown = {});

  /// Hands over what is new, and asks whether to go on. True once it has ended. Throws its failure.
  Async<bool> catch_up();

  /// Until it has ended, this has no `text`.
  const Generation& so_far() const { return result_; }
  /// Of the prompt, as `on_prompt` was last told.
  int64_t read_tokens() const { return told_.value_or(0); }
  Generation take() { return std::move(result_); }

 private:
  void tell_of_prompt(int64_t read);
  /// True if a stop string has ended the text.
  bool add(const Chosen& chosen, bool is_end_token);
  Async<bool> is_cancelled();
  bool end(FinishReason reason);

  const GenerateOptions& options_;
  Stopwatch elapsed_;
  Generation result_;
  ReplyText text_;
  Runner::Ticket ticket_;
  std::optional<int64_t> told_;
  bool has_ended_ = false;
};

/// What the options and the model's defaults ask of the runner.
Job job_for(const Blueprint& model, std::span<const Token> prompt, const GenerateOptions& options,
            ReplyKind kind = ReplyKind::continuation);

/// Runs steps, or waits for those who do, until all have ended.
Async<std::vector<Generation>> complete(Runner& runner, std::list<PendingReply>& replies);

}  // namespace flashmoon::llm
