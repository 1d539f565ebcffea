// What kernels ask of operands.
#pragma once

#include "core/layout.h"
#include "flashmoon/error.h"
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

int64_t rows_of(const Weight& weight);

/// The part of a weight on the host that holds a row, and the row's index there.
std::pair<TensorView, int64_t> find_row(const Weight& weight, int64_t row);

/// What sampling throws on the host, so that a model's runner can look for the cause.
class NonFiniteLogits : public Error {
 public:
  NonFiniteLogits() : Error("sample: the logits hold NaN or +inf, or no finite value") {}
};

/// Argmax is sampling with the defaults.
inline Sample as_sample(const Argmax& op) { return {op.out, op.x}; }

std::uint32_t fold_seed(std::uint64_t seed);

/// The random word that a draw starts from; see `gumbel_noise`.
std::uint32_t draw_key(std::uint64_t seed, int64_t position);

/// Adding this to each token's score and taking the largest draws from their softmax. A token's
/// noise does not depend on the others, so backends that round differently still nearly always
/// agree.
double gumbel_noise(std::uint32_t key, int64_t token);

}  // namespace flashmoon::ops
