// What most test programs need.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <random>
#include <vector>

#include "bench/measure.h"

namespace flashmoon::test {

using bench::last_place;
using bench::max_error;
using bench::random_tensor;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

inline Tensor tensor_of(const Shape& shape, const std::vector<double>& values,
                        DType dtype = DType::f32) {
  EXPECT_EQ(Layout(dtype, shape).elements(), std::ssize(values));
  return convert({values.data(), shape}, dtype);
}

inline Tensor filled(const Shape& shape, double value, DType dtype = DType::f32) {
  return tensor_of(shape, std::vector(Layout(dtype, shape).elements(), value), dtype);
}

inline std::vector<double> values_of(const TensorView& view) {
  const Tensor wide = convert(view, DType::f64);
  return {wide.values<double>().begin(), wide.values<double>().end()};
}

/// The message of the Error that `action` throws; empty if it throws none.
template <class Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

#define EXPECT_ERROR(statement, text) \
  EXPECT_THAT(::flashmoon::test::error_of([&] { statement; }), ::testing::HasSubstr(text))

/// A GPU test is skipped on a machine with no adapter, except in CI, which installs one.
#define REQUIRE_GPU()                                                       \
  if (::flashmoon::gpu::adapters().empty() && std::getenv("CI") == nullptr) \
  GTEST_SKIP() << "no WebGPU adapter"

/// A device that has matrix units, or null. It is never closed, since a driver may be gone by the
/// time that static objects are destroyed. Units that fail their check fail the test.
inline const gpu::Device* device_with_matrix_units() {
  const auto warn = [](std::string_view warning) { ADD_FAILURE() << warning; };
  static const auto* const device =
      gpu::adapters().empty() ? nullptr : new gpu::Device(gpu::Device::open({.on_warning = warn}));
  return device != nullptr && device->limits().matrix_units ? device : nullptr;
}

#define REQUIRE_MATRIX_UNITS()                                  \
  if (::flashmoon::test::device_with_matrix_units() == nullptr) \
  GTEST_SKIP() << "no adapter has matrix units in this build"

/// FLASHMOON_SWEEP multiplies the number of random problems. A software GPU starts from few, since
/// it takes seconds to compile the shaders of each.
inline int sweep_factor() {
  const char* factor = std::getenv("FLASHMOON_SWEEP");
  return factor == nullptr ? 1 : std::stoi(factor);
}

class TemporaryFolder {
 public:
  TemporaryFolder() { std::filesystem::create_directories(path_); }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

  std::filesystem::path write(const std::string& name, const std::string& bytes) const {
    std::ofstream(path_ / name, std::ios::binary) << bytes;
    return path_ / name;
  }

 private:
  std::filesystem::path path_ = std::filesystem::temp_directory_path() /
                                ("flashmoon test " + std::to_string(std::random_device()()));
};

}  // namespace flashmoon::test
