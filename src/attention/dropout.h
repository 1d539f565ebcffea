// Which weights dropout keeps. It is a hash of the seed and the place alone, so the backward pass,
// and every backend, finds the same ones. cpu/dropout-inl.h and gpu/dropout.wgsl say it again.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/arithmetic.h"

namespace flashmoon::attn {

inline constexpr std::uint32_t kGoldenRatio = 0x9e3779b9;
/// Those of Chris Wellons's hash "lowbias32".
inline constexpr std::uint32_t kFirstMixer = 0x7feb352d;
inline constexpr std::uint32_t kSecondMixer = 0x846ca68b;

/// Without `salt`, the draws of two rows could be the same but for a shift.
constexpr std::uint32_t mixed(std::uint32_t word, std::uint32_t salt = 0) {
  word = ((word ^ (word >> 16)) * kFirstMixer) ^ salt;
  word = (word ^ (word >> 15)) * kSecondMixer;
  return word ^ (word >> 16);
}

/// What the draws of one query of one head come from.
struct RowSeed {
  std::uint32_t start;
  std::uint32_t salt;

  /// A round of a Feistel cipher, so that no two seeds ever become one.
  constexpr RowSeed with(int64_t number) const {
    return {salt ^ mixed(start + kGoldenRatio + static_cast<std::uint32_t>(number)), start};
  }
  constexpr std::uint32_t draw(int64_t key) const {
    return mixed(start + static_cast<std::uint32_t>(key) * kGoldenRatio, salt);
  }
};

struct Dropout {
  double rate = 0;
  std::uint64_t seed = 0;
  /// Where the call lies in the one that it is a slice of.
  int64_t first_sequence = 0;
  int64_t first_head = 0;

  explicit operator bool() const { return rate > 0; }

  /// A weight is kept if its draw is at least this.
  std::uint32_t threshold() const {
    return static_cast<std::uint32_t>(std::min(rate * 0x1p32, double{UINT32_MAX}));
  }
  /// What the kept weights are multiplied by.
  double factor() const { return rate < 1 ? 1 / (1 - rate) : 0; }

  RowSeed start() const {
    return RowSeed{static_cast<std::uint32_t>(seed), static_cast<std::uint32_t>(seed >> 32)}.with(
        0);
  }
  RowSeed row_seed(int64_t step, int64_t sequence, int64_t head, int64_t query) const {
    return start()
        .with(step)
        .with(first_sequence + sequence)
        .with(first_head + head)
        .with(query)
        .with(0);
  }
};

}  // namespace flashmoon::attn
