// Between floats and the tiles of core/quantized.h.
#pragma once

#include "core/quantized.h"
#include "flashmoon/ops.h"

namespace flashmoon::ops {

/// As `quantize`, for operands that it would accept. False if a scale is not finite.
[[nodiscard]] bool quantize_on_cpu(const MutableTensorView& to, const TensorView& from,
                                   int threads);

void dequantize_row(const TensorView& matrix, int64_t row, float* to);

/// Whether, of some part of the weight and that of the gate, only one is quantized.
bool has_unlike_gate(const Linear& op);

}  // namespace flashmoon::ops
