// A request as the scheduler sees it: tokens in, tokens out.
#pragma once

#include <exception>

#include "llm/constraint.h"
#include "llm/drafter.h"
#include "llm/executor.h"
#include "llm/kv_store.h"

namespace flashmoon::llm {

struct Job {
  std::vector<Token> prompt;
  Sampling sampling{};
  /// At least 1. The context may allow fewer.
  int64_t max_tokens = 1;
  std::vector<Token> end_tokens{};
  std::vector<ops::Bias> biases{};
  int top_logprobs = 0;
  /// On the pages that it leaves behind.
  Claim claim{};
  Constraint constraint{};
};

/// What has become of a job since its owner last looked.
struct Progress {
  std::vector<Chosen> tokens{};
  /// The prompt's tokens that were cached already; absent until the job has its pages.
  std::optional<int64_t> reused{};
  /// Those, and the ones that have been read since.
  int64_t read = 0;
  /// The tokens drafted so far, and those of them that were right.
  int64_t drafted = 0;
  int64_t accepted = 0;
  /// One of these is set when it has ended. With `stop`, the last token is an end token.
  std::optional<FinishReason> finish{};
  std::exception_ptr failure{};
};

}  // namespace flashmoon::llm
