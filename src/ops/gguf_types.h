// The types of GGUF's tensors, and how their rows become those of our matrices.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "flashmoon/tensor.h"

namespace flashmoon::ops {

/// In a file, a row is whole blocks of `block_width` values and `block_bytes` bytes.
struct GgufType {
  std::uint32_t id;
  std::string_view name;
  std::int64_t block_width;
  std::int64_t block_bytes;
  /// The type that has the same values, and that kernels read.
  DType held_as;

  std::int64_t row_bytes(std::int64_t width) const { return width / block_width * block_bytes; }
};

/// Null for a type that is not supported.
const GgufType* find_gguf_type(std::uint32_t id);

/// Of any type, supported or not, such as "Q2_K".
std::string gguf_type_name(std::uint32_t id);

/// Fills `to`, a contiguous matrix of `type.held_as`, from as many of a file's rows. They may hold
/// any bytes, at any address. 0 threads is one for each core.
void repack(const MutableTensorView& to, const GgufType& type, std::span<const std::byte> rows,
            int threads);

/// The values of such rows, as an f32 matrix of this shape.
Tensor widen_gguf(const GgufType& type, std::span<const std::byte> rows, const Shape& shape);

}  // namespace flashmoon::ops
