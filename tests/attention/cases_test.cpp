// Small inputs with results known by hand, each a kind of fault that attention kernels have had.
#include <numeric>

#include "backends.h"

namespace flashmoon::test {
namespace {

using testing::DoubleNear;
using testing::Each;
using testing::ElementsAre;
using testing::IsNan;
using testing::Pointwise;

constexpr double kLowest = std::numeric_limits<float>::lowest();

/// [1, 1, values, 1]
Tensor column(const std::vector<double>& values, DType dtype = DType::f32) {
  return tensor_of({1, 1, std::ssize(values), 1}, values, dtype);
}

std::vector<double> counting(int count, double first = 0) {
  std::vector<double> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

/// Keeps the worst error so far in the test's report, for docs/verification.md.
bool agree(const std::tuple<double, double>& pair) {
  static double worst = 0;
  const double error = std::abs(std::get<0>(pair) - std::get<1>(pair));
  testing::Test::RecordProperty("worst_error", to_string(worst = std::max(worst, error)));
  return error <= 2e-6;
}

auto near(const std::vector<double>& values) { return Pointwise(testing::Truly(agree), values); }

TEST_P(AttentionTest, ARowWithNoVisibleKeyIsZeros) {
  for (const Tensor& mask : {filled({2}, 0, DType::boolean), filled({2}, -kInfinity),
                             filled({2}, -kInfinity, DType::f16)}) {
    for (const int splits : {1, 2}) {
      const auto [out, lse] =
          run(column({1}), column({1, 2}), column({3, kNan}), {.mask = mask}, splits);
      EXPECT_THAT(values_of(out), ElementsAre(0));
      EXPECT_THAT(values_of(lse), ElementsAre(-kInfinity));
    }
  }
  EXPECT_THAT(values_of(run(column({1, 2}), column({}), column({})).out), ElementsAre(0, 0));
  EXPECT_EQ(run(column({}), column({1}), column({1})).out.shape(), Shape({1, 1, 0, 1}));
}

TEST_P(AttentionTest, HugeScoresAreStillScores) {
  for (const double size : {1000.0, 1e10, 1.8e19}) {
    for (const double key : {-size, size}) {
      const Result result =
          run(column({size}), column({key, key}), column({1, 3}), {.scale = 1}, 2);
      EXPECT_THAT(values_of(result.out), near({2})) << key;
    }
  }
}

TEST_P(AttentionTest, OnlyMinusInfinityHides) {
  const auto masked = [](const std::vector<double>& mask) {
    return run(column({1}), column({0, 0, 0}), column({1, 2, 6}), {.mask = tensor_of({3}, mask)});
  };
  EXPECT_THAT(values_of(masked({0, kLowest, 0}).out), near({3.5}));
  EXPECT_THAT(values_of(masked({kLowest, kLowest, kLowest}).out), near({3}));
  EXPECT_THAT(values_of(masked({kLowest, kLowest, -kInfinity}).out), near({1.5}));
  EXPECT_TRUE(std::isfinite(values_of(masked({kLowest, kLowest, kLowest}).lse)[0]));
}

TEST_P(AttentionTest, SplitsWeighByTheirKeysEvenAtHugeScores) {
  const Result result =
      run(column({1e6}), filled({1, 1, 300, 1}, -1e6), column(counting(300)), {}, 2);
  EXPECT_THAT(values_of(result.out), ElementsAre(DoubleNear(149.5, 1e-4)));
}

TEST_P(AttentionTest, EmptyPartsCarryNoWeight) {
  EXPECT_THAT(values_of(run(column({1}), column({1}), column({7}), {}, 8).out), near({7}));
  Tensor mask = filled({600}, 0, DType::boolean);
  mask.values<bool>().back() = true;
  const Result result =
      run(column({1}), filled({1, 1, 600, 1}, 1), column(counting(600, -592)), {.mask = mask}, 1);
  EXPECT_THAT(values_of(result.out), near({7}));
}

TEST_P(AttentionTest, F16ScoresDoNotOverflow) {
  const Result result =
      run(filled({1, 1, 1, 64}, 40, DType::f16), filled({1, 1, 2, 64}, 40, DType::f16),
          column({1, 3}, DType::f16), {.scale = 1});
  EXPECT_THAT(values_of(result.out), ElementsAre(2));
}

TEST_P(AttentionTest, CausalAndWindowsAreBottomRight) {
  const auto bounded = [](const AttentionOptions& options) {
    return values_of(run(column({0, 0}), column(counting(5)), column(counting(5, 1)), options).out);
  };
  EXPECT_THAT(bounded({.causal = true}), near({2.5, 3}));
  EXPECT_THAT(bounded({.causal = true, .window_left = 1, .window_right = 9}), near({3.5, 4.5}));
  EXPECT_THAT(bounded({.window_left = 0, .window_right = 1}), near({4.5, 5}));
  EXPECT_THAT(bounded({.causal = true, .kv_lengths = tensor_of({1}, {1}, DType::i32)}),
              near({0, 1}));
}

TEST_P(AttentionTest, QueryHeadsReadTheirOwnKvHead) {
  const Result result =
      run(filled({1, 6, 1, 1}, 1), filled({1, 2, 1, 1}, 1), tensor_of({1, 2, 1, 1}, {10, 20}));
  EXPECT_THAT(values_of(result.out), near({10, 10, 10, 20, 20, 20}));
}

TEST_P(AttentionTest, EqualScoresAverageAcrossLanesAndPartialTiles) {
  const Result result =
      run(filled({1, 1, 65, 1}, 0), column(counting(32)), column(counting(32)), {.block_rows = 64});
  EXPECT_THAT(values_of(result.out), Each(DoubleNear(15.5, 2e-6)));
}

TEST_P(AttentionTest, SoftcapSaturates) {
  const Result result =
      run(column({45, -45, 1000, -1000}), column({1}), column({1}), {.softcap = 1});
  EXPECT_THAT(values_of(result.lse), near({1, -1, 1, -1}));
}

TEST_P(AttentionTest, ASoftcapOfAnySizeCaps) {
  const auto capped = [](double score, double softcap) {
    return values_of(run(column({score}), column({1}), column({1}), {.softcap = softcap}).lse)[0];
  };
  for (const double softcap : {1e30, 1e38, -kLowest}) {
    EXPECT_NEAR(capped(0.75, softcap), 0.75, 2e-6) << softcap;
    EXPECT_NEAR(capped(-softcap / 2, softcap) / softcap, std::tanh(-0.5), 2e-6) << softcap;
  }
  EXPECT_NEAR(capped(1e30, 1e-37) / 1e-37, 1, 2e-6);
}

TEST_P(AttentionTest, AScaleOfAnySizeScales) {
  for (const auto& [query, key] :
       {std::pair{1e20, 1e20}, {1e5, -1e35}, {-1e35, 1e5}, {1e30, 1e30}}) {
    const Result result = run(column({query}), column({0, key}), column({0, 8}),
                              {.scale = std::log(3.0) / query / key});
    EXPECT_THAT(values_of(result.out), near({6})) << query << " x " << key;
  }
}

TEST_P(AttentionTest, MillionsOfKeysKeepTheirDigits) {
  const bool decode = GetParam().kernel == attn::Tuning::Kernel::decode;
  const int64_t keys = int64_t{1} << (on_gpu() ? 18 : decode ? 24 : 21);
  const std::array<float, 2> numbers{0, 0.7F};
  const auto repeated = [&](const float& number) {
    return TensorView(&number, DType::f32, {1, 1, keys, 1}, {0, 0, 0, 1});
  };
  const Result result =
      run(column({0}), repeated(numbers[0]), repeated(numbers[1]), {.threads = 1});
  EXPECT_THAT(values_of(result.out), ElementsAre(DoubleNear(0.7, 1e-4)));
}

TEST_P(AttentionTest, LongRunsOfKeysMergeByRow) {
  const Tensor q = random_tensor(DType::f32, {1, 2, 3, 2}, 1);
  const Tensor k = random_tensor(DType::f32, {1, 1, 5 * attn::kMaxRunKeys / 2, 2}, 2);
  const Tensor tall = random_tensor(DType::f32, {1, 1, 40, 2}, 3);
  const AttentionOptions options{.causal = true, .block_rows = 1};
  for (const auto& [rows, splits] : {std::pair{q.view(), 2}, {tall.view(), 0}}) {
    EXPECT_LT(
        max_error(run(rows, k, k, options, splits).out, reference::attention(rows, k, k, options)),
        1e-5);
  }
}

TEST_P(AttentionTest, ASinkIsNeitherScaledNorCapped) {
  const Tensor sinks = tensor_of({3}, {std::log(3.0), -kInfinity, 200});
  const auto [out, lse] = run(filled({1, 3, 1, 1}, 0), column({1}), column({8}),
                              {.scale = 5, .softcap = 0.1, .sinks = sinks});
  EXPECT_THAT(values_of(out), near({2, 8, 0}));
  EXPECT_THAT(values_of(lse), near({std::log(4.0), 0, 200}));
}

TEST_P(AttentionTest, ASinkThatIsNoLogitShowsInItsHeadAlone) {
  for (const DType dtype : {DType::f32, DType::f16}) {
    const Tensor sinks = tensor_of({3}, {kNan, kInfinity, 0}, dtype);
    // Each head's first row sees no key.
    const auto [out, lse] = run(filled({1, 3, 2, 1}, 0, dtype), column({1}), column({8}),
                                {.window_right = 0, .sinks = sinks});
    EXPECT_THAT(values_of(out), ElementsAre(0, IsNan(), 0, IsNan(), 0, 4));
    EXPECT_THAT(values_of(lse), ElementsAre(IsNan(), IsNan(), IsNan(), IsNan(), DoubleNear(0, 2e-6),
                                            DoubleNear(std::log(2.0), 2e-6)));
  }
}

TEST_P(AttentionTest, ANanQueryShowsInItsRowAlone) {
  const auto out = values_of(run(column({kNan, 0}), column({1, 2}), column({1, 3})).out);
  // WGSL does not promise that NaN propagates.
  EXPECT_TRUE(on_gpu() || std::isnan(out[0]));
  EXPECT_EQ(out[1], 2);
}

TEST_P(AttentionTest, ABatchStrideOfTwoToThe31) {
  // Four gibibytes of address space, of which two pages are touched.
  constexpr int64_t kStride = int64_t{1} << 31;
  Tensor memory(DType::bf16, {kStride + 1});
  const MutableTensorView v(memory.view().data, DType::bf16, {2, 1, 1, 1}, {kStride, 1, 1, 1});
  copy(v, tensor_of({2, 1, 1, 1}, {5, 9}));
  EXPECT_THAT(values_of(run(filled({2, 1, 1, 1}, 1), v, v).out), near({5, 9}));
}

// As in a safetensors file. UBSan sees the misaligned access that most processors forgive.
TEST_P(AttentionTest, TakesTensorsAtOddAddresses) {
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    const Tensor aligned = random_tensor(dtype, {1, 1, 5, 32}, 1);
    std::vector<std::byte> memory(1 + 2 * aligned.bytes().size());
    const MutableTensorView in(&memory[1], dtype, aligned.shape());
    const MutableTensorView out(&memory[1 + aligned.bytes().size()], dtype, aligned.shape());
    copy(in, aligned);
    run_into(out, in, in, in, {});
    EXPECT_EQ(max_error(out, run(aligned, aligned, aligned, {}).out), 0);
  }
}

}  // namespace
}  // namespace flashmoon::test
