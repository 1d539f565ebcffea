// q8 and q4: their values against GGUF's, and the kernels that read them.
#include <numeric>

#include "core/quantized.h"
#include "fixture.h"
#include "io/safetensors.h"

namespace flashmoon::test {
namespace {

constexpr std::array kTypes{DType::q8, DType::q4};

TEST_P(Ops, QuantizedValuesAreThoseOfGguf) {
  const io::SafetensorsFile golden("tests/ops/gguf.safetensors");
  const TensorView matrix = golden.at("matrix");
  const Tensor by_columns = convert(matrix.transpose(0, 1), DType::f32);
  std::vector<double> every_row(matrix.shape[0]);
  std::iota(every_row.begin(), every_row.end(), 0);
  for (const DType dtype : kTypes) {
    const std::vector<double> expected = values_of(golden.at(to_string(dtype)));
    const Tensor quantized = ops::quantize(matrix, dtype);
    EXPECT_EQ(values_of(ops::dequantize(quantized)), expected) << to_string(dtype);
    EXPECT_EQ(values_of(ops::dequantize(ops::quantize(by_columns.view().transpose(0, 1), dtype))),
              expected);

    const Operand out = on().alloc(DType::f32, matrix.shape);
    run(ops::Embed{out, {on().upload(quantized)}, given({matrix.shape[0]}, every_row, DType::i32)});
    EXPECT_EQ(read(out), expected) << to_string(dtype);
  }
}

TEST_P(Ops, QuantizedLinearOnRandomShapes) {
  std::mt19937 engine(static_cast<unsigned>(GetParam() + 1));
  const auto pick = [&](std::initializer_list<int64_t> choices) {
    return choices.begin()[engine() % choices.size()];
  };
  for (int round = 0; round < (on_gpu() ? 12 : 80); ++round) {
    check(
        linear_case({round % 4 < 2 ? pick({1, 1, 2, 5}) : pick({7, 29, 66}),
                     pick({1, 7, 64, 131, 500}), pick({32, 96, 576, 2080}), kTypes[round % 2],
                     engine() % 2 == 0, engine() % 2 == 0, engine() % 2 == 0, engine() % 2 == 0}));
  }
  check(linear_case({.tokens = 9, .outputs = 37, .inputs = 1024, .dtype = DType::q4}));
  check(linear_case({1, 151936, 32, DType::q4}));
}

// Rounding x moves it by at most half a step, 1/65534 of its block's largest magnitude.
TEST_P(Ops, QuantizedLinearStaysWithinItsRoundingBoundBesideOutliers) {
  constexpr int64_t kWidth = 128;
  constexpr int64_t kRows = 20;
  for (const int64_t tokens : {1, 13}) {
    std::vector<double> x = values_of(random_tensor(DType::f32, {tokens, kWidth}, 1));
    for (int64_t t = 0; t < tokens; ++t) {
      x[t * kWidth + t] = 8192;
      std::fill_n(&x[t * kWidth + 96], 32, t % 2 == 0 ? 0 : 0x1p-120);
    }
    const Tensor weight = ops::quantize(random_tensor(DType::f32, {kRows, kWidth}, 2), DType::q8);
    const std::vector<double> w = values_of(ops::dequantize(weight));
    const Operand out = on().alloc(DType::f32, {tokens, kRows});
    run(ops::Linear{out, given({tokens, kWidth}, x), {on().upload(weight)}});
    for (int64_t index = 0; const double actual : read(out)) {
      const std::span input(&x[index / kRows * kWidth], kWidth);
      double exact = 0;
      double bound = 0;
      for (int64_t k = 0; k < kWidth; ++k) {
        const double factor = w[index % kRows * kWidth + k];
        const double largest = std::abs(std::ranges::max(
            input.subspan(k / 32 * 32, 32), {}, [](double value) { return std::abs(value); }));
        exact += input[k] * factor;
        bound += std::abs(factor) * (on_gpu() ? 0 : largest / 65534) + 2e-6 * std::abs(input[k]);
      }
      EXPECT_NEAR(actual, exact, bound) << index;
      ++index;
    }
  }
}

TEST_P(Ops, QuantizedLinearTakesTheExtremesOfBothSides) {
  const Operand out = given({1, 1}, {0});
  for (const DType dtype : kTypes) {
    const Tensor weight = ops::quantize(filled({1, 64}, -127), dtype);
    run(ops::Linear{out, on().upload(filled({1, 64}, -3)), {on().upload(weight)}});
    EXPECT_NEAR(read(out)[0], 64 * 3 * 127, 0.1);
    if (on_gpu()) continue;  // WGSL promises nothing about NaN.
    std::vector<double> x(64, 1);
    x[37] = kNan;
    run(ops::Linear{out, given({1, 64}, x), {on().upload(weight)}});
    EXPECT_TRUE(std::isnan(read(out)[0]));
  }
}

TEST_P(Ops, AWeightMixesQuantizedPartsWithOthers) {
  for (const int64_t tokens : {1, 9}) {
    KernelCase mixed = linear_case({tokens, 100, 64, DType::q4, true});
    mixed.make = [make = mixed.make](const llm::Backend& backend) {
      auto op = std::get<ops::Linear>(make(backend));
      const Tensor q8 = ops::quantize(random_tensor(DType::f32, {40, 64}, 1, 0.125), DType::q8);
      op.weight = {op.weight[0].slice(0, 0, 19),
                   backend.upload(random_tensor(DType::f16, {25, 64}, 2, 0.125)),
                   op.weight[0].slice(0, 32, 64), backend.upload(q8).slice(0, 16, 40)};
      return op;
    };
    check(mixed);
  }
}

TEST(OpsOnGpu, QuantizedWeightsBeyondOneBindingAreDivided) {
  REQUIRE_GPU();
  const auto backend =
      llm::gpu_backend(gpu::Device::open({.limits = gpu::Limits{.binding_bytes = 6000}}));
  for (const KernelCase& kernel : {linear_case({1, 300, 64, DType::q8, true, true, true}),
                                   embed_case(9, 301, 96, DType::q4)}) {
    EXPECT_LT(kernel_error(kernel, *backend).get(), kKernelTolerance) << kernel.name;
  }
}

TEST(Quantizing, TakesTheBytesOfGgufsBlocks) {
  EXPECT_EQ(Tensor(DType::q8, {48, 64}).bytes().size(), 48U * 2 * 34);
  EXPECT_EQ(Tensor(DType::q4, {33, 64}).bytes().size(), 48U * 2 * 18);
}

TEST(Quantizing, ErrorsNameTheCause) {
  EXPECT_ERROR(ops::quantize(filled({2, 48}, 1), DType::q4), "multiple of 32, not [2, 48]");
  EXPECT_ERROR(ops::quantize(filled({32}, 1), DType::q4), "not [32]");
  EXPECT_ERROR(ops::quantize(filled({2, 32}, 1), DType::f16), "from f32 to f16");
  EXPECT_ERROR(ops::quantize(filled({2, 32}, 1), kQ4_1), "to q8 or q4");
  EXPECT_ERROR(ops::dequantize(filled({2, 32}, 1)), "is f32");
  for (const double bad : {kNan, -kInfinity, 1e7}) {
    std::vector<double> values(64, 1);
    values[40] = bad;
    for (const DType dtype : kTypes)
      EXPECT_ERROR(ops::quantize(tensor_of({2, 32}, values), dtype), "too large for");
  }

  const Tensor weight = ops::quantize(filled({20, 32}, 1), DType::q4);
  EXPECT_ERROR(weight.view().slice(0, 3, 20), "not on axis 0 from 3");
  EXPECT_ERROR(weight.view().slice(1, 0, 32), "not on axis 1");
  EXPECT_ERROR(weight.view().transpose(0, 1), "contiguous matrix");
  EXPECT_ERROR(convert(weight, DType::f32), "q4 has no single elements");
  Tensor out = filled({1, 20}, 0);
  const Tensor gate = filled({20, 32}, 1);
  EXPECT_ERROR(ops::run(ops::Linear{out.view(), weight.view(), {gate.view()}}), "x is q4");
}

}  // namespace
}  // namespace flashmoon::test
