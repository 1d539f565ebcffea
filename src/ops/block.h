// One row's block of a quantized matrix, on its way into a band or out of it.
#pragma once

#include <cstring>

#include "core/quantized.h"

namespace flashmoon::ops {

struct CodeBlock {
  /// A byte for each code, in the order of the row.
  std::array<std::uint32_t, kBlockQuads> quads{};
  /// The bits of the span's f16 scale, and above them those of its offset.
  std::uint32_t head = 0;
  std::array<std::int8_t, 2> factors{1, 1};
};

/// Between the order of a row and that of a tile, either way.
constexpr std::uint32_t swap_middle_bytes(std::uint32_t word) {
  const std::uint32_t difference = (word ^ word >> 8) & 0xff00;
  return word ^ difference ^ difference << 8;
}

template <Packing kPacking>
void write_block(const CodeBlock& from, std::byte* band, int64_t block, int64_t row) {
  constexpr Plane kLow = kPacking.low();
  constexpr Plane kHigh = kPacking.high();
  std::array<std::uint32_t, kPacking.bits> words{};
  for (int quad = 0; quad < kBlockQuads; ++quad) {
    words[kLow.word_of(quad)] |= (from.quads[quad] & kLow.mask()) << kLow.shift_of(quad);
    if constexpr (kHigh.bits > 0) {
      words[kHigh.word_of(quad)] |= (from.quads[quad] >> 4 & kHigh.mask()) << kHigh.shift_of(quad);
    }
  }
  for (int i = 0; i < kPacking.bits; ++i) {
    const std::uint32_t word = swap_middle_bytes(words[i]);
    std::memcpy(band + kPacking.word_at(block, row, i), &word, 4);
  }
  std::memcpy(band + kPacking.head_at(block, row), &from.head, kPacking.head_size());
  if (kPacking.has_factors()) std::memcpy(band + kPacking.factors_at(block, row), &from.factors, 2);
}

inline CodeBlock read_block(const Packing& packing, const std::byte* band, int64_t block,
                            int64_t row) {
  const std::byte* words = band + packing.word_at(block, row, 0);
  const auto bits_of = [&](Plane plane, int quad) {
    std::uint32_t word = 0;
    std::memcpy(&word, words + 4 * kBandRows * plane.word_of(quad), 4);
    return swap_middle_bytes(word) >> plane.shift_of(quad) & plane.mask();
  };
  CodeBlock to;
  for (int quad = 0; quad < kBlockQuads; ++quad) {
    to.quads[quad] = bits_of(packing.low(), quad);
    if (packing.high().bits > 0) to.quads[quad] |= bits_of(packing.high(), quad) << 4;
  }
  std::memcpy(&to.head, band + packing.head_at(block, row), packing.head_size());
  if (packing.has_factors()) std::memcpy(&to.factors, band + packing.factors_at(block, row), 2);
  return to;
}

}  // namespace flashmoon::ops
