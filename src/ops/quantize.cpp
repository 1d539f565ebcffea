#include "ops/quantize.h"

#include <bit>

#include "core/element.h"
#include "core/layout.h"
#include "core/message.h"
#include "cpu/parallel.h"
#include "flashmoon/ops.h"
#include "ops/block.h"

namespace flashmoon::ops {
namespace {

void dequantize_block(const CodeBlock& block, const Packing& packing, float* to) {
  const auto head = [&](int half) {
    const auto bits = static_cast<std::uint16_t>(block.head >> 16 * half);
    return static_cast<float>(load_element(&bits, DType::f16));
  };
  const float scale = head(0);
  // Adding -0 changes nothing, not even the sign of a zero.
  const float offset =
      packing.has_offset() ? head(1) * static_cast<float>(block.factors[1]) : -0.0F;
  auto codes = std::bit_cast<std::array<std::uint8_t, kBlockWidth>>(block.quads);
  if (packing.levels == Levels::listed) {
    for (std::uint8_t& code : codes) code = kListedLevels[code];
  }
  const int zero = packing.zero();
  for (int half = 0; half < 2; ++half) {
    const float step = scale * static_cast<float>(block.factors[packing.groups() == 2 ? half : 0]);
    for (int64_t i = half * kBlockWidth / 2; i < (half + 1) * kBlockWidth / 2; ++i) {
      to[i] = step * static_cast<float>(codes[i] - zero) + offset;
    }
  }
}

}  // namespace

void dequantize_row(const TensorView& matrix, int64_t row, float* to) {
  const Packing packing = packing_of(matrix.dtype);
  const std::byte* band = start_of_band(matrix, row / kBandRows);
  for (int64_t block = 0; block < matrix.shape[1] / kBlockWidth; ++block) {
    dequantize_block(read_block(packing, band, block, row % kBandRows), packing,
                     to + block * kBlockWidth);
  }
}

bool has_unlike_gate(const Linear& op) {
  for (std::size_t part = 0; part < op.gate.size(); ++part) {
    if (is_quantized(op.gate[part].dtype) != is_quantized(op.weight[part].dtype)) return true;
  }
  return false;
}

Tensor quantize(const TensorView& matrix, DType dtype, int threads) {
  require(is_storage_float(matrix.dtype) && (dtype == DType::q8 || dtype == DType::q4),
          "quantize: from ", matrix.dtype, " to ", dtype,
          ", but it takes f32, f16 or bf16 to q8 or q4");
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
