#include "gpu/matrix_units.h"

#include <cmath>

#include "gpu/state.h"
#include "gpu/waiting.h"

namespace flashmoon::gpu {
namespace {

using detail::Access;

// Ten times what rounding the operands does to the trials. A wrong layout errs by about 1.
constexpr double kTrialTolerance = 0.01;

constexpr std::array kKernelNames{"attention", "GEMM", "the backward pass"};

/// The largest difference in a row, as a share of that row's largest value. NaN counts as infinite.
double worst_row_error(const Tensor& actual, const Tensor& expected) {
  const std::span<const float> got = actual.values<float>();
  const std::span<const float> wanted = expected.values<float>();
  const auto width = static_cast<std::size_t>(expected.shape()[expected.shape().rank() - 1]);
  double worst = 0;
  for (std::size_t row = 0; row < wanted.size(); row += width) {
    float largest = 0;
    for (const float value : wanted.subspan(row, width))
      largest = std::max(largest, std::abs(value));
    for (std::size_t i = row; i < row + width; ++i) {
      const double error = std::abs(got[i] - wanted[i]) / largest;
      worst = std::isnan(error) ? HUGE_VAL : std::max(worst, error);
    }
  }
  return worst;
}

/// The device's units, if this kernel has, or has not yet, passed on them.
std::optional<MatrixUnits> units_if(bool has_passed, const Device& device, MatrixKernel kernel) {
  detail::DeviceState& state = *Access::state(device);
  const std::scoped_lock lock(state.mutex);
  const bool is_match = state.passed_kernels[static_cast<int>(kernel)] == has_passed;
  return is_match ? state.matrix_units : std::nullopt;
}

}  // namespace

Async<> check_matrix_kernel(Device device, MatrixKernel kernel, MatrixTrial trial) {
  const std::optional<MatrixUnits> units = units_if(false, device, kernel);
  if (!units) co_return;
  const Tensor expected = co_await trial(device, std::nullopt);
  std::string fault;
  try {
    const double error = worst_row_error(co_await trial(device, units), expected);
    if (error > kTrialTolerance) fault = concat("its results are off by ", error);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    fault = error.what();
  }
  // Throws if the fault was the loss of the device, however the driver told of that.
  co_await sync(device);

  detail::DeviceState& state = *Access::state(device);
  const std::scoped_lock lock(state.mutex);
  state.passed_kernels[static_cast<int>(kernel)] = fault.empty();
  if (fault.empty() || !std::exchange(state.matrix_units, std::nullopt)) co_return;
  state.warn(concat("the matrix units of ", state.info.name, " will not be used, since a check of ",
                    kKernelNames[static_cast<int>(kernel)], " failed: ", fault));
}

std::optional<MatrixUnits> checked_matrix_units(const Device& device, MatrixKernel kernel,
                                                MatrixTrial trial) {
  if (Access::state(device)->driver->can_block()) check_matrix_kernel(device, kernel, trial).get();
  return units_if(true, device, kernel);
}

Tensor trial_tensor(DType dtype, const Shape& shape, double (*size_of_row)(int64_t row)) {
  Tensor tensor(DType::f64, shape);
  auto state = static_cast<std::uint32_t>(tensor.view().elements());
  for (int64_t index = 0; double& value : tensor.values<double>()) {
    state = state * 1664525 + 1013904223;
    value = (state * 0x1p-31 - 1) * size_of_row(index++ / shape[shape.rank() - 1]);
  }
  return convert(tensor, dtype);
}

}  // namespace flashmoon::gpu
