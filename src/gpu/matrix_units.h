// A GPU's matrix units, such as tensor cores. Every WebGPU that reaches them calls that
// experimental, so a kernel uses them only once it has agreed with its plain twin on that device.
#pragma once

#include <functional>

#include "core/async.h"
#include "flashmoon/gpu.h"
#include "flashmoon/precision.h"

namespace flashmoon::gpu {

struct MatrixUnits {
  /// They multiply f16 matrices of side x side into f32 sums.
  int64_t side = 0;
  /// The threads that hold a matrix between them.
  int64_t subgroup_width = 0;
  /// Dawn has none, and lavapipe's stops the whole workgroup.
  bool has_subgroup_barrier = false;
};

/// For 16-bit data. A software adapter only emulates the units, slowly, so there it takes `fast`.
inline bool wants_matrix_units(const Device& device, Precision precision) {
  if (precision == Precision::automatic) return device.info().kind != AdapterKind::software;
  return precision == Precision::fast;
}

enum class MatrixKernel : std::uint8_t { attention, gemm, backward };

/// Runs a small problem on these units, or without any, and gives the f32 results.
using MatrixTrial = Async<Tensor> (*)(const Device&, std::optional<MatrixUnits>);

/// The first time, compares the two results, each row by its own size. If they differ, or the
/// kernel does not compile, the device gives up its units for every kernel, with a warning.
Async<> check_matrix_kernel(Device device, MatrixKernel kernel, MatrixTrial trial);

/// The units, if this kernel passes its check. A host that cannot block must have awaited that.
std::optional<MatrixUnits> checked_matrix_units(const Device& device, MatrixKernel kernel,
                                                MatrixTrial trial);

/// For trials: the same values on every host, evenly spread within ± `size_of_row(row)`.
Tensor trial_tensor(DType dtype, const Shape& shape, double (*size_of_row)(int64_t row));

}  // namespace flashmoon::gpu
