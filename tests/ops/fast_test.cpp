// Linear at Precision::fast, on matrix units, against the oracle.
#include "core/quantized.h"
#include "fixture.h"
#include "ops/operand.h"
#include "support/units.h"

namespace flashmoon::test {
namespace {

class FastLinear : public UnitsTest {
 protected:
  void SetUp() override {
    UnitsTest::SetUp();
    if (IsSkipped()) return;
    backend_ = on_gpu() ? llm::gpu_backend(*device_with_matrix_units()) : llm::cpu_backend(3);
  }

  void check(LinearShape shape) const {
    shape.precision = Precision::fast;
    // With fewer, a dot product leaves quantized weights to the integer kernel.
    if (!on_gpu() && is_quantized(shape.dtype)) shape.tokens += 96;
    const KernelCase kernel = linear_case(shape);
    const double error = kernel_error(kernel, *backend_).get();
    EXPECT_LT(error, kernel.tolerance_on(*backend_)) << kernel.name;
    EXPECT_GT(error, on_gpu() ? kKernelTolerance : kRoundedInputTolerance)
        << kernel.name << " was not rounded";
  }

  std::vector<double> product(const Tensor& x, const std::vector<const Tensor*>& parts,
                              Precision precision) const {
    ops::Weight weight;
    for (const Tensor* part : parts) weight.push_back(backend_->upload(*part));
    const Operand out = backend_->alloc(DType::f32, {x.shape()[0], ops::rows_of(weight)});
    const ops::Linear op{
        .out = out, .x = backend_->upload(x), .weight = weight, .precision = precision};
    const llm::Program program = backend_->compile({{"product", op}});
    backend_->run(program);
    return values_of(backend_->start_read(out)().get());
  }

  std::shared_ptr<const llm::Backend> backend_;
};

/// Unit-normal, times a size for each row.
Tensor in_sizes(DType dtype, int64_t rows, const std::vector<double>& sizes) {
  Tensor wide = random_tensor(DType::f64, {rows, 64}, rows);
  for (std::size_t i = 0; double& value : wide.values<double>())
    value *= sizes[i++ / 64 % sizes.size()];
  return convert(wide, dtype);
}

TEST_P(FastLinear, TakesEveryTypeOfWeightAndEveryOption) {
  check({13, 3, 13, DType::f32});
  check({33, 70, 100, DType::f16, true, true});
  check({40, 45, 72, DType::bf16, true, true, true, true});
  check({20, 50, 96, DType::q8, true});
  check({20, 37, 64, DType::q4, false, true, true});
}

TEST_P(FastLinear, TakesGgufsTypes) {
  check({20, 37, 512, kQ6_K});
  if (on_software_gpu()) return;
  check({20, 37, 512, kQ4_K, false, true, true, false, {}, ops::Activation::gelu_tanh, kQ6_K});
  for (const QuantizedType& type : kQuantizedTypes) check({20, 50, 1280, type.dtype});
  check({20, 37, 256, kQ5_K, false, false, true, false, {}, {}, DType::f16});
}

// Gemma's residual stream has a few channels of 1e5 and more.
TEST_P(FastLinear, TakesHugeActivationsWithQuantizedWeights) {
  constexpr int64_t kWidth = 256;
  Tensor x = random_tensor(DType::f32, {on_gpu() ? 12 : 100, kWidth}, 1, 300);
  for (int64_t t = 0; t < x.shape()[0]; t += 2) x.values<float>()[t * kWidth + 7] = -8e5;
  const Tensor weight = random_quantized(kQ4_K, {40, kWidth}, 2, 0.5);
  const std::vector<double> actual = product(x, {&weight}, Precision::fast);
  const std::vector<double> xs = values_of(x);
  const std::vector<double> ws = values_of(ops::dequantize(weight));
  for (std::size_t i = 0; i < actual.size(); ++i) {
    double sum = 0;
    double size = 0;
    for (std::size_t at = 0; at < kWidth; ++at) {
      const double input = xs[i / 40 * kWidth + at];
      sum += input * ws[i % 40 * kWidth + at];
      size += std::abs(input);
    }
    // Both sides are rounded, and no weight is above 2.
    ASSERT_NEAR(actual[i], sum, 4 * rounding() * size) << i;
  }
}

TEST_P(FastLinear, TakesLargeTilesAndSplitSums) {
  // A hardware GPU takes its largest tile only for this much.
  const int64_t size = on_gpu() && !on_software_gpu() ? 1300 : 200;
  check({size, size + 1, 32, DType::f16});
  check({size, size / 2, 96, DType::q4, false, false, true});
  check({13, 20, 1024, DType::bf16, true, true, false, true});
  if (on_software_gpu()) return;
  check({530, 9, 40, DType::bf16, false, true, false, true});
  check({13, 1700, 8, DType::f16, true});
  check({35, 70, 1100, DType::f32, true, true, true});
  check({35, 70, 1120, DType::q4, true, true, true});
}

TEST_P(FastLinear, TakesRowsBeyondTheRangeOfF16) {
  const Tensor x = in_sizes(DType::f32, 14, {1, 1e-12, 1e6, 0, 1e15});
  for (const std::vector<double>& sizes :
       {std::vector{0.02}, {2e-6, 30.0, 0.0}, {1e-20}, {1e5}, {1.0, 1e-15, 1e20, 0.0}}) {
    const Tensor weight = in_sizes(DType::bf16, 40, sizes);
    const std::vector<double> actual = product(x, {&weight}, Precision::fast);
    const std::vector<double> xs = values_of(x);
    const std::vector<double> ws = values_of(weight);
    int wrong = 0;
    for (std::size_t i = 0; i < actual.size(); ++i) {
      double sum = 0;
      double size = 0;
      for (std::size_t at = 0; at < 64; ++at) {
        const double term = xs[i / 40 * 64 + at] * ws[i % 40 * 64 + at];
        sum += term;
        size += std::abs(term);
      }
      // Only x is rounded.
      wrong += int{!(std::abs(actual[i] - sum) <= rounding() * size)};
    }
    EXPECT_EQ(wrong, 0) << "of weights like " << sizes[0];
  }
}

TEST_P(FastLinear, IsNotTheDefaultAndRepeatsExactly) {
  const Tensor x = in_sizes(DType::f32, 14, {1});
  const Tensor weight = in_sizes(DType::bf16, 40, {1});
  const std::vector<double> fast = product(x, {&weight}, Precision::fast);
  EXPECT_EQ(product(x, {&weight}, Precision::fast), fast);
  EXPECT_NE(product(x, {&weight}, Precision::exact), fast);
  EXPECT_EQ(product(x, {&weight}, Precision::automatic), product(x, {&weight}, Precision::exact));
}

TEST_P(FastLinear, TakesAWeightInPartsOfDifferentTypes) {
  const Tensor x = in_sizes(DType::f32, on_gpu() ? 12 : 100, {1});
  const Tensor first = in_sizes(DType::bf16, 40, {1});
  const Tensor second = ops::quantize(in_sizes(DType::f32, 16, {1}), DType::q8);
  const std::vector<double> whole = product(x, {&first, &second}, Precision::fast);
  const std::vector<double> left = product(x, {&first}, Precision::fast);
  const std::vector<double> right = product(x, {&second}, Precision::fast);
  for (std::size_t i = 0; i < whole.size(); ++i) {
    const std::size_t column = i % 56;
    ASSERT_EQ(whole[i],
              column < 40 ? left[i / 56 * 40 + column] : right[i / 56 * 16 + column - 40]);
  }
}

INSTANTIATE_TEST_SUITE_P(On, FastLinear, testing::ValuesIn(all_units()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace flashmoon::test
