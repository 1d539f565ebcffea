// What a mask does to each square of 16 queries by 16 keys, found once for all the heads that share
// it. Kernels skip the squares that it hides, and do not read it where it changes nothing.
//
// A key whose bias is as low as bf16 and f32 go is "faint". It weighs nothing beside any other, so
// it is skipped too, unless some row of the square sees only faint keys.
#pragma once

#include <vector>

#include "attention/problem.h"

namespace flashmoon::attn {

class MaskSummary {
 public:
  static constexpr int64_t kSide = 16;

  /// The part of some keys that rows need, and the longest run of those that the mask leaves as
  /// they are.
  struct Sight {
    Range keys;
    Range plain;

    bool is_biased() const { return plain.size() < keys.size(); }
  };

  /// For a call with a mask.
  MaskSummary(const HostCall& call, int threads);

  /// For packed rows of a KV head.
  Sight sight_of(const Sequence& sequence, int64_t kv_head, Range rows, Range keys) const;

 private:
  /// The squares of some queries, by their keys.
  int64_t band_at(const Sequence& sequence, int64_t head, int64_t query) const;

  const HostCall& call_;
  int64_t heads_;
  int64_t band_width_ = 0;
  /// Empty if there would be too many.
  std::vector<std::uint8_t> squares_;
};

}  // namespace flashmoon::attn
