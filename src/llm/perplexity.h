// How well a network predicts a text.
#pragma once

#include "llm/network.h"

namespace flashmoon::llm {

inline constexpr int64_t kPerplexityWindow = 512;

struct Perplexity {
  /// e to the mean negative log-probability.
  double value = 0;
  int64_t scored_tokens = 0;
};

/// Scores disjoint windows, of which the last may be short: every token but each one's first.
/// `options.context` is ignored. `on_window` is told the tokens done.
Async<Perplexity> perplexity(const Network& network, std::span<const Token> tokens,
                             SequenceOptions options, std::function<void(int64_t)> on_window = {});

}  // namespace flashmoon::llm
