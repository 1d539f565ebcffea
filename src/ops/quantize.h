// Between floats and the tiles of core/quantized.h.
#pragma once

#include "core/quantized.h"

namespace flashmoon::ops {

/// As `quantize`, for operands that it would accept. False if a scale is not finite.
[[nodiscard]] bool quantize_on_cpu(const MutableTensorView& to, const TensorView& from,
                                   int threads);

void dequantize_row(const TensorView& matrix, int64_t row, float* to);

}  // namespace flashmoon::ops
