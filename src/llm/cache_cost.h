// How much memory a model's cache takes.
#pragma once

#include "llm/batch.h"
#include "llm/config.h"

namespace flashmoon::llm {

/// In how many blocks an 8-bit head is scaled.
int64_t scale_blocks(int64_t head_size);

/// In bytes, for all the layers.
struct CacheCost {
  int64_t page = 0;
  int64_t annex = 0;
  /// The annexes that it takes to go on from one place in a text.
  int64_t annexes_to_resume = 0;

  CacheCost(const Config& config, DType kv);

  /// What a text must keep, which is also what its next token reads.
  int64_t of_text(int64_t tokens) const;
  /// How many tokens this many texts can have between them, at the least.
  int64_t tokens_within(int64_t bytes, int64_t texts) const;
};

}  // namespace flashmoon::llm
