// GGUF's tensor types: their values against the `gguf` package's, and the kernels that read them.
#include "ops/gguf_types.h"

#include <numeric>

#include "core/quantized.h"
#include "fixture.h"
#include "io/safetensors.h"

namespace flashmoon::test {
namespace {

using ops::Activation;

std::vector<ops::GgufType> quantized_gguf_types() {
  std::vector<ops::GgufType> types;
  for (std::uint32_t id = 0; id < 64; ++id) {
    const ops::GgufType* type = ops::find_gguf_type(id);
    if (type != nullptr && is_quantized(type->held_as)) types.push_back(*type);
  }
  return types;
}

/// The golden rows again and again, into a second band.
Tensor golden_rows(const ops::GgufType& type, std::string_view what) {
  const io::SafetensorsFile golden("tests/ops/gguf.safetensors");
  const TensorView few = golden.at(concat(type.name, " ", what));
  Tensor rows(few.dtype, {7 * few.shape[0], few.shape[1]});
  for (int64_t row = 0; row < rows.shape()[0]; row += few.shape[0]) {
    copy(rows.view().slice(0, row, row + few.shape[0]), few);
  }
  return rows;
}

TEST(GgufTypes, KeepTheBitsOfTheirValuesInLittleMoreMemory) {
  ASSERT_EQ(quantized_gguf_types().size(), kQuantizedTypes.size());
  for (const ops::GgufType& type : quantized_gguf_types()) {
    const Tensor expected = golden_rows(type, "values");
    const Tensor actual = widen_gguf(type, golden_rows(type, "bytes").bytes(), expected.shape());
    EXPECT_TRUE(std::ranges::equal(actual.bytes(), expected.bytes())) << type.name;
    EXPECT_LE(Layout(type.held_as, {100, 256}).bytes(), 1.08 * 112 * type.row_bytes(256));
  }
}

TEST(GgufTypes, FloatsAreCopied) {
  for (const auto& [id, dtype] : {std::pair{0, DType::f32}, {1, DType::f16}, {30, DType::bf16}}) {
    const Tensor rows = random_tensor(dtype, {3, 5}, 1);
    EXPECT_EQ(values_of(widen_gguf(*ops::find_gguf_type(id), rows.bytes(), rows.shape())),
              values_of(rows));
  }
}

TEST(GgufTypes, OthersHaveNamesAndWrongSizesAreRefused) {
  EXPECT_EQ(ops::find_gguf_type(10), nullptr);
  EXPECT_EQ(ops::gguf_type_name(10), "Q2_K");
  EXPECT_EQ(ops::gguf_type_name(12), "Q4_K");
  EXPECT_EQ(ops::gguf_type_name(999), "type 999");
  const ops::GgufType& type = *ops::find_gguf_type(12);
  const std::vector<std::byte> bytes(143);
  EXPECT_ERROR(widen_gguf(type, bytes, {1, 256}), "takes 144 bytes, not 143");
  EXPECT_ERROR(widen_gguf(type, bytes, {1, 288}), "multiple of 256, not [1, 288]");
}

TEST_P(Ops, EmbedGivesTheValuesOfGgufsTypes) {
  if (GetParam() == kGpuWithDefaultLimits) return;  // The shaders would be the same.
  for (const ops::GgufType& type : quantized_gguf_types()) {
    const Tensor expected = golden_rows(type, "values");
    Tensor table(type.held_as, expected.shape());
    repack(table, type, golden_rows(type, "bytes").bytes(), 2);
    std::vector<double> rows(expected.shape()[0]);
    std::iota(rows.begin(), rows.end(), 0);
    const Operand out = on().alloc(DType::f32, expected.shape());
    run(ops::Embed{out, {on().upload(table)}, given({std::ssize(rows)}, rows, DType::i32)});
    EXPECT_EQ(read(out), values_of(expected)) << type.name;
  }
}

TEST_P(Ops, LinearTakesGgufsTypes) {
  if (GetParam() == kGpuWithDefaultLimits) return check(linear_case({17, 21, 512, kQ5_K}));
  // Each type is a weight or a gate, so that a GPU compiles half as many shaders.
  for (std::size_t i = 0; i < kQuantizedTypes.size(); i += 2) {
    const DType weight = kQuantizedTypes[i].dtype;
    const DType gate = kQuantizedTypes[kQuantizedTypes.size() - 1 - i].dtype;
    for (const int64_t tokens : {1, 7, 29}) {
      if (on_gpu() && tokens > 1) continue;
      check(linear_case({tokens, 53, 1280, weight, false, true, true, false, {}, {}, gate}));
    }
  }
}

TEST_P(Ops, AGateMayBeQuantizedWhereItsWeightIsNot) {
  check(linear_case({1, 300, 256, DType::f16, true, true, true, true, {}, {}, kQ4_K}));
  if (on_gpu()) return;
  check(linear_case({14, 21, 64, DType::q8, false, false, true, false, {}, {}, DType::f32}));
}

TEST_P(Ops, AGateMayUseGelu) {
  for (const int64_t tokens : {1, 17}) {
    check(linear_case(
        {tokens, 37, 64, DType::bf16, false, false, true, false, {}, Activation::gelu_tanh}));
  }
  // From torch.nn.functional.gelu(x, approximate="tanh").
  const std::vector<double> gates{-1e30, -3, -0.5, 0, 1, 1e30};
  const std::vector<double> expected{0, -0.00363739, -0.15428599, 0, 0.84119199, 1e30};
  const Operand out = on().alloc(DType::f32, {1, 6});
  run(ops::Linear{.out = out,
                  .x = given({1, 1}, {1}),
                  .weight = {on().upload(filled({6, 1}, 1))},
                  .gate = {given({6, 1}, gates)},
                  .activation = Activation::gelu_tanh});
  for (std::size_t i = 0; const double actual : read(out)) {
    EXPECT_NEAR(actual, expected[i], 1e-5 * std::abs(expected[i])) << gates[i];
    ++i;
  }
}

TEST_P(Ops, ATokensProductsDoNotDependOnHowManyThereAre) {
  if (on_gpu()) return;  // There the kernels sum in different orders.
  const Tensor x = random_tensor(DType::f32, {25, 1280}, 1);
  for (const QuantizedType& type : kQuantizedTypes) {
    const Tensor weight = random_quantized(type.dtype, {20, 1280}, 2, 1);
    const auto first_of = [&](int64_t tokens) {
      Tensor out(DType::f32, {tokens, 20});
      run(ops::Linear{out.view(), x.view().slice(0, 0, tokens), {weight.view()}});
      return values_of(out.view().slice(0, 0, 1));
    };
    EXPECT_EQ(first_of(1), first_of(3)) << type.name;
    EXPECT_EQ(first_of(1), first_of(25)) << type.name;
  }
}

TEST_P(Ops, BlocksOfAnyBytesGiveNumbersOrNan) {
  if (on_gpu()) return;  // WGSL promises nothing about NaN.
  for (const ops::GgufType& type : quantized_gguf_types()) {
    // The first row's scales are NaN, which must not reach the second.
    std::vector<std::byte> bytes(2 * type.row_bytes(256));
    std::fill_n(bytes.begin(), type.row_bytes(256), std::byte{0xff});
    Tensor weight(type.held_as, {2, 256});
    repack(weight, type, bytes, 1);
    Tensor out(DType::f32, {1, 2});
    const Tensor x = filled({1, 256}, 1);
    run(ops::Linear{out.view(), x.view(), {weight.view()}});
    EXPECT_FALSE(std::abs(values_of(out)[0]) < 65504) << type.name;
    EXPECT_EQ(values_of(out)[1], 0) << type.name;
  }
}

}  // namespace
}  // namespace flashmoon::test
