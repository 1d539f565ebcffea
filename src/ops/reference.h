// What the oracles share: rows in f64.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "ops/any_op.h"

namespace flashmoon::ops {

using Row = std::vector<double>;

inline MutableTensorView row_view(const Operand& operand, int64_t i0 = 0, int64_t i1 = 0) {
  return {
      address_of(host(operand), i0, i1), operand.dtype, {operand.shape[operand.shape.rank() - 1]}};
}

inline Row read(const TensorView& view) {
  Row row(view.shape[0]);
  copy({row.data(), view.shape}, view);
  return row;
}

inline void write(const MutableTensorView& view, const Row& row) {
  copy(view, {row.data(), view.shape});
}

inline double dot(const Row& a, const Row& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

inline double silu(double x) { return x / (1 + std::exp(-x)); }
inline double gated(double gate, double x) { return silu(gate) * x; }

Row combined(Row a, const Row& b, const auto& operation) {
  std::ranges::transform(a, b, a.begin(), operation);
  return a;
}

inline Row scaled(Row x, double factor) {
  for (double& value : x) value *= factor;
  return x;
}

inline Row with_unit_rms(const Row& x, double epsilon) {
  return scaled(x, 1 / std::sqrt(dot(x, x) / static_cast<double>(x.size()) + epsilon));
}

inline Row normed(const Row& x, const std::optional<Norm>& norm) {
  if (!norm) return x;
  return combined(with_unit_rms(x, norm->epsilon), read(row_view(norm->weight)), std::multiplies());
}

void define(const GatedDelta& op);
void define(const SampleRows& op);

}  // namespace flashmoon::ops
