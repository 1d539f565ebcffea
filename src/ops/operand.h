// What kernels ask of operands.
#pragma once

#include "core/layout.h"
#include "flashmoon/ops.h"

namespace flashmoon::ops {

/// For an operand known to be in host memory, and writable if it is to be written.
inline MutableTensorView host(const Operand& operand) {
  return {const_cast<void*>(operand.data.host.get()), operand.dtype, operand.shape,
          operand.strides};
}

inline gpu::TensorView resident(const Operand& operand) {
  return {operand.data.resident, operand.dtype, operand.shape, operand.strides};
}

inline std::optional<gpu::TensorView> resident(const std::optional<Operand>& operand) {
  return operand ? std::optional(resident(*operand)) : std::nullopt;
}

inline std::optional<gpu::TensorView> resident(const std::optional<Norm>& norm) {
  return norm ? std::optional(resident(norm->weight)) : std::nullopt;
}

/// The start of a row of an f32 operand on the host.
inline float* floats(const Operand& operand, int64_t i0 = 0, int64_t i1 = 0) {
  return static_cast<float*>(const_cast<void*>(operand.data.host.get())) + i0 * operand.strides[0] +
         i1 * operand.strides[1];
}

/// An element of an i32 operand on the host.
inline std::int32_t& integer(const Operand& operand, int64_t index = 0) {
  return *static_cast<std::int32_t*>(address_of(host(operand), index));
}

/// The elements of a boolean operand [N] on the host.
inline std::span<const std::uint8_t> flags(const Operand& operand) {
  return {static_cast<const std::uint8_t*>(operand.data.host.get()),
          static_cast<std::size_t>(operand.shape[0])};
}

/// The position of the first of `rows` tokens.
inline int64_t first_position(const std::optional<Operand>& length, int64_t rows) {
  return length ? integer(*length) - rows : 0;
}

/// Of row t of an Embed or a Rope on the host.
int64_t position_of(const auto& op, int64_t t) {
  return op.positions ? integer(*op.positions, t) : first_position(op.length, op.out.shape[0]) + t;
}

inline int64_t cache_row_of(const Rope& op, int64_t t) {
  return op.cache_rows ? integer(*op.cache_rows, t) : position_of(op, t);
}

int64_t rows_of(const Weight& weight);

/// The part of a weight on the host that holds a row, and the row's index there.
std::pair<TensorView, int64_t> find_row(const Weight& weight, int64_t row);

}  // namespace flashmoon::ops
