// How q8 and q4 matrices lie in memory. gpu/wgsl/read_quantized.wgsl reads the same.
//
// A block is 32 neighbours in a row: signed integers of 8 or 4 bits, times one f16 scale. A tile is
// the blocks of 16 rows at the same columns, interleaved so that one load gives each SIMD lane a
// word of a row of its own. A band is the tiles of those rows, left to right, and a matrix is its
// bands, top to bottom. The last band is whole even if rows are missing from it.
#pragma once

#include "core/arithmetic.h"
#include "flashmoon/tensor.h"

namespace flashmoon {

inline constexpr int64_t kBlockWidth = 32;
inline constexpr int64_t kBandRows = 16;

constexpr bool is_quantized(DType dtype) { return dtype == DType::q8 || dtype == DType::q4; }

template <int kBits>
struct Tile {
  static constexpr int kPerWord = 32 / kBits;

  /// Where value i of a word starts. Neighbours lie at the same place in its two halves, so 16-bit
  /// shifts take them out in pairs.
  static constexpr int shift_of(int i) { return 16 * (i % 2) + kBits * (i / 2); }

  std::uint32_t words[kBlockWidth / kPerWord][kBandRows];
  std::uint16_t scales[kBandRows];
};

constexpr int64_t tile_bytes(DType dtype) {
  return dtype == DType::q8 ? sizeof(Tile<8>) : sizeof(Tile<4>);
}

/// Calls `function` with the first tile of a band, as a pointer to Tile<8> or Tile<4>.
template <class Void>
void with_band(const BasicView<Void*>& matrix, int64_t band, const auto& function) {
  const int64_t first = band * (matrix.shape[1] / kBlockWidth);
  constexpr bool kConst = std::is_const_v<Void>;
  if (matrix.dtype == DType::q8) {
    function(static_cast<std::conditional_t<kConst, const Tile<8>, Tile<8>>*>(matrix.data) + first);
  } else {
    function(static_cast<std::conditional_t<kConst, const Tile<4>, Tile<4>>*>(matrix.data) + first);
  }
}

}  // namespace flashmoon
