// Merges finished results by their log-sum-exps.
#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/element.h"
#include "core/layout.h"
#include "core/message.h"
#include "flashmoon/attention.h"

namespace flashmoon {
namespace {

void check_tensor(const TensorView& view, const Shape& shape, const auto&... name) {
  require(view.shape == shape, "merge_attention: ", name..., " has shape ", view.shape,
          ", but must be ", shape);
  require(is_storage_float(view.dtype) || view.dtype == DType::f64, "merge_attention: ", name...,
          " is ", view.dtype, ", but must be a float type");
  require(view.data != nullptr || view.elements() == 0, "merge_attention: ", name...,
          " has no data");
}

/// Writes one row to `merged` and returns its log-sum-exp.
double merge_row(std::span<const PartialAttention> parts, int64_t b, int64_t h, int64_t i,
                 std::span<double> merged) {
  const auto lse_of = [&](const PartialAttention& part) {
    return load_element(address_of(part.lse, b, h, i), part.lse.dtype);
  };
  double max = std::numeric_limits<double>::lowest();
  for (const PartialAttention& part : parts) max = std::max(max, lse_of(part));
  double sum = 0;
  for (const PartialAttention& part : parts) sum += std::exp(lse_of(part) - max);

  std::ranges::fill(merged, 0);
  for (const PartialAttention& part : parts) {
    const double weight = std::exp(lse_of(part) - max);
    if (weight == 0) continue;
    for (int64_t d = 0; d < std::ssize(merged); ++d) {
      merged[d] += weight / sum * load_element(address_of(part.out, b, h, i, d), part.out.dtype);
    }
  }
  return max + std::log(sum);
}

}  // namespace

Tensor merge_attention(std::span<const PartialAttention> parts,
                       const std::optional<MutableTensorView>& lse) {
  require(!parts.empty(), "merge_attention: there are no parts");
  const Shape shape = parts[0].out.shape;
  require(shape.rank() == 4, "merge_attention: out has shape ", shape,
          ", but must be [B, H, Sq, DV]");
  const Shape rows{shape[0], shape[1], shape[2]};
  for (std::size_t index = 0; index < parts.size(); ++index) {
    check_tensor(parts[index].out, shape, "out of part ", index);
    check_tensor(parts[index].lse, rows, "lse of part ", index);
  }
  if (lse) check_tensor(*lse, rows, "lse");

  Tensor out(parts[0].out.dtype, shape);
  if (parts[0].lse.elements() == 0) return out;
  std::vector<double> merged(shape[3]);
  for (int64_t b = 0; b < shape[0]; ++b) {
    for (int64_t h = 0; h < shape[1]; ++h) {
      for (int64_t i = 0; i < shape[2]; ++i) {
        const double row_lse = merge_row(parts, b, h, i, merged);
        copy({address_of(out.view(), b, h, i), out.dtype(), {shape[3]}},
             {merged.data(), {shape[3]}});
        if (lse) store_element(address_of(*lse, b, h, i), lse->dtype, row_lse);
      }
    }
  }
  return out;
}

}  // namespace flashmoon
