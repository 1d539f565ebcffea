// How quantized matrices lie in memory. gpu/wgsl/read_quantized.wgsl reads the same.
//
// A value is an unsigned code of a few bits, which stands for `scale · level + offset`. A block is
// 32 neighbours in a row. A tile is the blocks of 16 rows at the same columns, interleaved so that
// one load gives each SIMD lane a word of a row of its own. A span is the tiles that share an f16
// scale for each row. A band is the spans of those rows, left to right, and a matrix is its bands,
// top to bottom. The last band is whole even if rows are missing from it.
//
//   span:  head[16]         f16 scale; with an offset, that follows each scale as another f16
//          tiles[1 or 8]
//   tile:  words[bits][16]  the codes' low four bits, or all eight; then their other bits
//          factors[16][2]   bytes, only where a span has several tiles
//
// With an offset, a block's factors multiply the scale and the offset, and are below 128. Without,
// they are signed, and each multiplies the scale of half the block.
#pragma once

#include <array>
#include <string_view>
#include <utility>

#include "core/arithmetic.h"
#include "flashmoon/tensor.h"

namespace flashmoon {

inline constexpr int64_t kBlockWidth = 32;
inline constexpr int64_t kBandRows = 16;

/// What a code stands for, before the scale.
enum class Levels : std::uint8_t {
  centred,  ///< Itself, less half its range.
  offset,   ///< Itself. Only these have an offset.
  listed,   ///< Its entry in kListedLevels, less 128.
};

inline constexpr std::array<std::uint8_t, 16> kListedLevels{1,   24,  45,  63,  79,  93,  106, 118,
                                                            129, 141, 153, 166, 181, 197, 217, 241};

/// Four neighbouring codes are a quad. They lie in bytes 0, 2, 1 and 3 of a word, so that 16-bit
/// shifts take them out in pairs. A quad of fewer than 8 bits shares those bytes with the next.
inline constexpr int kBlockQuads = kBlockWidth / 4;

/// Some of the bits of a block's codes.
struct Plane {
  int bits;
  int first_word;

  constexpr int word_of(unsigned quad) const {
    return first_word + static_cast<int>(quad * bits / 8);
  }
  constexpr int shift_of(unsigned quad) const { return static_cast<int>(quad * bits % 8); }
  /// For a quad that has been shifted down.
  constexpr std::uint32_t mask() const { return ((1U << bits) - 1) * 0x01010101U; }
};

/// All that a kernel knows of a type. Places are in bytes from the start of a band.
struct Packing {
  int bits;
  Levels levels;
  int span_tiles;

  constexpr bool has_offset() const { return levels == Levels::offset; }
  constexpr bool has_factors() const { return span_tiles > 1; }
  /// The runs of a block that have a scale each.
  constexpr int groups() const { return has_factors() && !has_offset() ? 2 : 1; }
  /// The level is the code, or its entry in the list, less this.
  constexpr int zero() const {
    return has_offset() ? 0 : levels == Levels::listed ? 128 : 1 << (bits - 1);
  }
  constexpr Plane low() const { return {bits == 8 ? 8 : 4, 0}; }
  constexpr Plane high() const { return {bits - low().bits, low().bits}; }

  constexpr int64_t span_width() const { return span_tiles * kBlockWidth; }
  constexpr int head_size() const { return has_offset() ? 4 : 2; }
  constexpr int64_t tile_bytes() const { return kBandRows * (4 * bits + (has_factors() ? 2 : 0)); }
  constexpr int64_t span_bytes() const {
    return kBandRows * head_size() + span_tiles * tile_bytes();
  }
  constexpr int64_t band_bytes(int64_t width) const { return width / span_width() * span_bytes(); }

  constexpr std::size_t head_at(std::size_t block, std::size_t row) const {
    return block / span_tiles * span_bytes() + row * head_size();
  }
  constexpr std::size_t word_at(std::size_t block, std::size_t row, int word) const {
    return head_at(block, kBandRows) + block % span_tiles * tile_bytes() +
           4 * (word * kBandRows + row);
  }
  constexpr std::size_t factors_at(std::size_t block, std::size_t row) const {
    return word_at(block, 0, bits) + 2 * row;
  }
};

/// The types that only GGUF files bring. No public call makes or returns a tensor of one.
inline constexpr DType kQ4_1{64}, kQ5_0{65}, kQ5_1{66}, kQ4_K{67}, kQ5_K{68}, kQ6_K{69},
    kIq4_NL{70}, kIq4_XS{71};

struct QuantizedType {
  DType dtype;
  std::string_view name;
  Packing packing;
};

inline constexpr std::array kQuantizedTypes{
    QuantizedType{DType::q8, "q8", {8, Levels::centred, 1}},
    QuantizedType{DType::q4, "q4", {4, Levels::centred, 1}},
    QuantizedType{kQ4_1, "q4_1", {4, Levels::offset, 1}},
    QuantizedType{kQ5_0, "q5_0", {5, Levels::centred, 1}},
    QuantizedType{kQ5_1, "q5_1", {5, Levels::offset, 1}},
    QuantizedType{kQ4_K, "q4_k", {4, Levels::offset, 8}},
    QuantizedType{kQ5_K, "q5_k", {5, Levels::offset, 8}},
    QuantizedType{kQ6_K, "q6_k", {6, Levels::centred, 8}},
    QuantizedType{kIq4_NL, "iq4_nl", {4, Levels::listed, 1}},
    QuantizedType{kIq4_XS, "iq4_xs", {4, Levels::listed, 8}},
};

/// Null unless the type is quantized.
constexpr const QuantizedType* find_quantized(DType dtype) {
  for (const QuantizedType& type : kQuantizedTypes) {
    if (type.dtype == dtype) return &type;
  }
  return nullptr;
}

constexpr bool is_quantized(DType dtype) {
  return dtype == DType::q8 || dtype == DType::q4 || dtype >= kQ4_1;
}
constexpr Packing packing_of(DType dtype) { return find_quantized(dtype)->packing; }

/// A band's first byte, with its packing known to the compiler.
template <Packing kPacking>
struct Band {
  const std::byte* data;
};

template <class Void>
auto* start_of_band(const BasicView<Void*>& matrix, int64_t band) {
  using Byte = std::conditional_t<std::is_const_v<Void>, const std::byte, std::byte>;
  return static_cast<Byte*>(matrix.data) +
         band * packing_of(matrix.dtype).band_bytes(matrix.shape[1]);
}

/// Calls `function` with a Band.
void with_band(const TensorView& matrix, int64_t band, const auto& function) {
  [&]<std::size_t... kRow>(std::index_sequence<kRow...>) {
    ((matrix.dtype == kQuantizedTypes[kRow].dtype
          ? function(Band<kQuantizedTypes[kRow].packing>{start_of_band(matrix, band)})
          : void()),
     ...);
  }(std::make_index_sequence<kQuantizedTypes.size()>());
}

}  // namespace flashmoon
