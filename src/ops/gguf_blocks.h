// GGUF's quantized types as files hold them. `decode(bytes, part)` reads the part-th 32 values of
// the file's block at `bytes`; offsets in the comments are from there.
#pragma once

#include "ops/block.h"

namespace flashmoon::ops::gguf_blocks {

template <class T>
T at(const std::byte* bytes, int offset) {
  T value;
  std::memcpy(&value, bytes + offset, sizeof value);
  return value;
}

/// `bits` bits, from bit `shift` up, of each of four bytes.
inline std::uint32_t fields(const std::byte* bytes, int offset, int shift, int bits) {
  return at<std::uint32_t>(bytes, offset) >> shift & Plane{bits, 0}.mask();
}

inline int field(const std::byte* bytes, int offset, int shift, int bits) {
  return at<std::uint8_t>(bytes, offset) >> shift & ((1 << bits) - 1);
}

/// Sixteen bytes, whose low halves are the first sixteen codes.
inline void read_nibbles(const std::byte* bytes, CodeBlock& to) {
  for (int quad = 0; quad < kBlockQuads; ++quad) {
    to.quads[quad] = fields(bytes, quad % 4 * 4, quad / 4 * 4, 4);
  }
}

/// The scale, then 32 signed bytes.
inline CodeBlock decode_8(const std::byte* bytes, int /*part*/) {
  CodeBlock block{.head = at<std::uint16_t>(bytes, 0)};
  for (int quad = 0; quad < kBlockQuads; ++quad) {
    block.quads[quad] = at<std::uint32_t>(bytes, 2 + 4 * quad) ^ 0x80808080U;
  }
  return block;
}

/// Q4_0, Q4_1, Q5_0, Q5_1 and IQ4_NL: the head, a word of fifth bits if there are any, and nibbles.
template <class Head, int kBits>
CodeBlock decode_small(const std::byte* bytes, int /*part*/) {
  CodeBlock block{.head = at<Head>(bytes, 0)};
  read_nibbles(bytes + sizeof(Head) + (kBits == 5 ? 4 : 0), block);
  if constexpr (kBits == 5) {
    const auto fifths = at<std::uint32_t>(bytes, sizeof(Head));
    for (int quad = 0; quad < kBlockQuads; ++quad) {
      // The product has a copy of the four bits for each byte, seven places apart.
      block.quads[quad] |= ((fifths >> 4 * quad & 15) * 0x204081U & 0x01010101U) << 4;
    }
  }
  return block;
}

/// Q4_K and Q5_K. 0: the scale, and the offset's negative. 4: factors of six bits. 16: fifth bits
/// if there are any, a place in each byte for each part; then nibbles, likewise for two parts.
template <int kBits>
CodeBlock decode_k(const std::byte* bytes, int part) {
  CodeBlock block{.head = at<std::uint32_t>(bytes, 0) ^ 0x80000000U};
  for (int i = 0; i < 2; ++i) {
    const int own = 4 + 4 * i + part % 4;
    block.factors[i] = static_cast<std::int8_t>(part < 4 ? field(bytes, own, 0, 6)
                                                         : field(bytes, 8 + part, 4 * i, 4) |
                                                               field(bytes, own, 6, 2) << 4);
  }
  const int nibbles = (kBits == 5 ? 48 : 16) + part / 2 * 32;
  for (int quad = 0; quad < kBlockQuads; ++quad) {
    block.quads[quad] = fields(bytes, nibbles + 4 * quad, part % 2 * 4, 4);
    if (kBits == 5) block.quads[quad] |= fields(bytes, 16 + 4 * quad, part, 1) << 4;
  }
  return block;
}

/// 0: nibbles, 64 bytes for four parts. 128: the upper bits, 32 bytes for four parts. 192: signed
/// factors. 208: the scale.
inline CodeBlock decode_6_k(const std::byte* bytes, int part) {
  CodeBlock block{.head = at<std::uint16_t>(bytes, 208),
                  .factors = at<std::array<std::int8_t, 2>>(bytes, 192 + 2 * part)};
  for (int quad = 0; quad < kBlockQuads; ++quad) {
    block.quads[quad] =
        fields(bytes, part / 4 * 64 + part % 2 * 32 + 4 * quad, part / 2 % 2 * 4, 4) |
        fields(bytes, 128 + part / 4 * 32 + 4 * quad, part % 4 * 2, 2) << 4;
  }
  return block;
}

/// 0: the scale. 2: the upper two bits of factors that are 32 too large. 4: their low four.
/// 8: nibbles.
inline CodeBlock decode_4_xs(const std::byte* bytes, int part) {
  CodeBlock block{.head = at<std::uint16_t>(bytes, 0)};
  const int raised = field(bytes, 4 + part / 2, part % 2 * 4, 4) |
                     field(bytes, 2 + part / 4, part % 4 * 2, 2) << 4;
  block.factors.fill(static_cast<std::int8_t>(raised - 32));
  read_nibbles(bytes + 8 + 16 * part, block);
  return block;
}

}  // namespace flashmoon::ops::gguf_blocks
