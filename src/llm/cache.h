// What a backend keeps from step to step: the pools of pages and of annexes, and each running
// sequence's tokens.
#pragma once

#include "llm/batch.h"
#include "llm/network.h"

namespace flashmoon::llm {

struct Cache {
  /// One layer's keys or values. Page n is the rows from n · kPageTokens on.
  struct Side {
    Operand numbers;                ///< [HKV,rows,D]
    std::optional<Operand> scales;  ///< [HKV,rows,blocks], if the numbers have 8 bits.
  };
  /// Attention has the first two, in the pool of pages or, if it slides, that of annexes. The
  /// delta rule has the others, with an annex for each index of their first axis.
  struct Layer {
    Side keys, values;
    Operand states, tails;
  };

  std::vector<Layer> layers;
  /// i32 [slots,P+1] for P positions. A chosen token is written where the next step embeds it.
  Operand tokens;
  /// [P,D], for each of the config's rotations. LongRoPE's rows for long texts follow those for
  /// short ones.
  std::vector<Operand> rotations;
};

/// A Side's tensor as attention takes it: [pages,HKV,kPageTokens,D].
Operand as_pages(const Operand& rows);
std::optional<Operand> as_pages(const std::optional<Operand>& rows);

/// These move part of a cache, which may be empty, to more room, and keep what it holds. The pools
/// go a few layers at a time, so that little is held twice.
Async<> grow_pool(Cache& cache, const Network& network, DType kv, int64_t pages, int64_t annexes);
void grow_slots(Cache& cache, const Network& network, int64_t slots, int64_t positions);

/// Says why a sequence's logits were not finite: it may have overflowed an f16 cache.
Async<Error> explain_non_finite(const Cache& cache, const Network& network,
                                const Batch::Entry& entry);

}  // namespace flashmoon::llm
