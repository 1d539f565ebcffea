#include <cmath>

#include "flashmoon/ops.h"

namespace flashmoon::ops {

Tensor rotation_table(std::span<const double> frequencies, std::int64_t positions, double factor) {
  const std::int64_t half = std::ssize(frequencies);
  Tensor table(DType::f32, {positions, 2 * half});
  float* row = table.values<float>().data();
  for (std::int64_t position = 0; position < positions; ++position, row += 2 * half) {
    for (std::int64_t i = 0; i < half; ++i) {
      const double angle = static_cast<double>(position) * frequencies[i];
      row[i] = static_cast<float>(factor * std::cos(angle));
      row[half + i] = static_cast<float>(factor * std::sin(angle));
    }
  }
  return table;
}

}  // namespace flashmoon::ops
