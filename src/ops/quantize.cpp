#include "ops/quantize.h"

#include "core/element.h"
#include "core/layout.h"
#include "core/message.h"
#include "cpu/parallel.h"
#include "flashmoon/ops.h"

namespace flashmoon::ops {
namespace {

template <int kBits>
void dequantize_block(const Tile<kBits>& tile, int64_t row, float* to) {
  const auto scale = static_cast<float>(load_element(&tile.scales[row], DType::f16));
  for (const auto& words : tile.words) {
    for (int i = 0; i < Tile<kBits>::kPerWord; ++i) {
      const std::uint32_t on_top = words[row] << (32 - kBits - Tile<kBits>::shift_of(i));
      *to++ = scale * static_cast<float>(static_cast<std::int32_t>(on_top) >> (32 - kBits));
    }
  }
}

}  // namespace

void dequantize_row(const TensorView& matrix, int64_t row, float* to) {
  with_band(matrix, row / kBandRows, [&](const auto* tiles) {
    for (int64_t column = 0; column < matrix.shape[1]; column += kBlockWidth) {
      dequantize_block(*tiles++, row % kBandRows, to + column);
    }
  });
}

Tensor quantize(const TensorView& matrix, DType dtype, int threads) {
  require(is_storage_float(matrix.dtype) && is_quantized(dtype), "quantize: from ", matrix.dtype,
          " to ", dtype, ", but it takes f32, f16 or bf16 to q8 or q4");
  require(threads >= 0, "threads is ", threads, ", but must not be negative");
  Tensor quantized(dtype, matrix.shape);
  if (matrix.elements() == 0) return quantized;
  require(matrix.data != nullptr, "quantize: the matrix has no data");
  require(quantize_on_cpu(quantized, matrix, cpu::resolve_threads(threads)),
          "quantize: the matrix holds NaN, an infinity or a value too large for ", dtype);
  return quantized;
}

Tensor dequantize(const TensorView& matrix) {
  require(is_quantized(matrix.dtype), "dequantize: the matrix is ", matrix.dtype,
          ", but must be q8 or q4");
  require(matrix.data != nullptr || matrix.elements() == 0, "dequantize: the matrix has no data");
  Tensor wide(DType::f32, matrix.shape);
  for (int64_t row = 0; row < matrix.shape[0]; ++row) {
    dequantize_row(matrix, row, wide.values<float>().data() + row * matrix.shape[1]);
  }
  return wide;
}

}  // namespace flashmoon::ops
