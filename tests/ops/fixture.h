// Runs a test of ops on every SIMD target and on the GPU.
#pragma once

#include <hwy/targets.h>

#include "bench/kernels.h"
#include "core/message.h"
#include "support/support.h"

namespace flashmoon::test {

using namespace bench;
using ops::Operand;

inline constexpr int64_t kGpu = 0;
inline constexpr int64_t kGpuWithDefaultLimits = -1;

class Ops : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override {
    hwy::SetSupportedTargetsForTest(std::max<int64_t>(GetParam(), 0));
    if (!on_gpu()) return;
    REQUIRE_GPU();
    static const auto* const devices =
        new std::array{gpu::Device::open(), gpu::Device::open({.limits = gpu::Limits{}})};
    backend_ = llm::gpu_backend((*devices)[-GetParam()]);
  }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  static bool on_gpu() { return GetParam() <= kGpu; }
  const llm::Backend& on() const { return *backend_; }

  void check(const KernelCase& kernel) {
    const double error = kernel_error(kernel, on()).get();
    EXPECT_LT(error, kernel.tolerance_on(on())) << kernel.name;
    RecordProperty("worst_error", to_string(worst_ = std::max(worst_, error)));
  }

  Operand given(const Shape& shape, const std::vector<double>& values,
                DType dtype = DType::f32) const {
    return on().upload(tensor_of(shape, values, dtype));
  }

  void run(const ops::AnyOp& op) const {
    const llm::Program program = on().compile({{"op", op}});
    on().run(program);
  }

  std::vector<double> read(const Operand& operand) const {
    return values_of(on().start_read(operand)().get());
  }

  /// The tokens drawn at positions 0 to count - 1.
  std::vector<double> draws(const std::vector<double>& logits, const ops::Sampling& sampling,
                            int count) const {
    const Operand tokens = on().alloc(DType::i32, {count});
    const Operand length = on().alloc(DType::i32, {1});
    const llm::Program program = on().compile(
        {{"draw", ops::Sample{tokens, given({std::ssize(logits)}, logits), sampling, length}}});
    for (int position = 0; position < count; ++position) {
      on().write(length, {&position, {1}});
      on().run(program);
    }
    return read(tokens);
  }

 private:
  std::shared_ptr<const llm::Backend> backend_ = llm::cpu_backend(3);
  double worst_ = 0;
};

}  // namespace flashmoon::test
