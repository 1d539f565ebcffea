// Packed, paged and 8-bit batches, ALiBi and skipped tiles, on inputs with results known by hand.
// The oracle is held to those too.
#include "backends.h"

namespace flashmoon::test {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

Tensor integers(const Shape& shape, const std::vector<double>& values) {
  return tensor_of(shape, values, DType::i32);
}

class BatchTest : public AttentionTest {
 protected:
  /// With queries of 0, a row is the mean of the values that it sees.
  static void expect_means(const Shape& q, const TensorView& v, AttentionOptions options,
                           const std::vector<double>& means) {
    const Tensor zeros = filled(q, 0);
    const Tensor k = filled({v.shape[0], v.shape[1], v.shape[2], q[3]}, 1);
    EXPECT_THAT(values_of(run(zeros, k, v, options).out), Pointwise(DoubleNear(1e-5), means));
    EXPECT_THAT(values_of(reference::attention(zeros, k, v, options)),
                Pointwise(DoubleNear(1e-5), means));
  }
};

TEST_P(BatchTest, PackedSequencesSeeOnlyTheirOwnKeys) {
  // 2 queries on 3 keys, none on 1, 1 on none, 3 on 2, and a row of padding.
  const Tensor q_offsets = integers({5}, {0, 2, 2, 3, 6});
  const Tensor kv_offsets = integers({5}, {0, 3, 4, 4, 6});
  const Tensor v = tensor_of({1, 1, 7, 1}, {1, 3, 8, kNan, 10, 20, kNan});
  expect_means({1, 1, 7, 1}, v, {.causal = true, .q_offsets = q_offsets, .kv_offsets = kv_offsets},
               {2, 4, 0, 0, 10, 15, 0});
}

TEST_P(BatchTest, AMaskHasTheRowsAndColumnsOfThePackedTensors) {
  const Tensor offsets = integers({3}, {0, 1, 3});
  const Tensor mask = tensor_of({3, 3}, {1, 1, 1, 1, 0, 1, 1, 1, 0}, DType::boolean);
  expect_means({1, 1, 3, 1}, tensor_of({1, 1, 3, 1}, {1, 2, 4}),
               {.mask = mask, .q_offsets = offsets, .kv_offsets = offsets}, {1, 4, 2});
}

TEST_P(BatchTest, TheLastQueryInUseIsLevelWithTheLastKey) {
  const Tensor lengths = integers({2}, {1, 2});
  expect_means({2, 1, 3, 1}, tensor_of({2, 1, 2, 1}, {1, 3, 10, 30}),
               {.causal = true, .q_lengths = lengths}, {2, 0, 0, 10, 20, 0});
}

TEST_P(BatchTest, PagesComeInTheOrderOfTheTable) {
  const Tensor table = integers({2, 2}, {2, 0, 2, -1});
  const Tensor lengths = integers({2}, {3, 2});
  expect_means({2, 1, 2, 1}, tensor_of({3, 1, 2, 1}, {9, kNan, kNan, kNan, 1, 2}),
               {.causal = true, .kv_lengths = lengths, .page_table = table}, {1.5, 4, 1, 1.5});
}

TEST_P(BatchTest, EachBlockOfEachRowHasItsScale) {
  const Tensor scales = tensor_of({2, 2}, {1, 0.5, 3, -0.25});
  std::vector<double> means(16, -256);
  means.resize(32, -16);
  expect_means({1, 1, 1, 1}, filled({1, 1, 2, 32}, -128, DType::i8), {.v_scales = scales}, means);
}

TEST_P(BatchTest, AlibiCountsFromThePositionBothWays) {
  // Each step away halves a weight in the first head. The second has no slope.
  const Tensor slopes = tensor_of({2}, {std::log(2.0), 0});
  expect_means({1, 2, 2, 1}, tensor_of({1, 1, 3, 1}, {28, 0, 56}),
               {.softcap = 1e-3, .alibi_slopes = slopes}, {21, 36, 28, 28});
}

/// 1600 keys, of which the queries see those from 300 to 340 and from 1290 to 1300.
class Islands {
 public:
  static constexpr int64_t kQueries = 40;

  static bool is_seen(int64_t key, int64_t margin = 0) {
    return (key >= 300 - margin && key < 340 + margin) ||
           (key >= 1290 - margin && key < 1300 + margin);
  }

  static Tensor mask(DType dtype, double hidden) {
    Tensor mask(DType::f64, {kQueries, 1600});
    for (int64_t index = 0; double& value : mask.values<double>()) {
      value = !is_seen(index++ % 1600) ? hidden : dtype == DType::boolean ? 1 : 0;
    }
    return convert(mask, dtype);
  }

  Tensor q = random_tensor(DType::f32, {1, 2, kQueries, 4}, 1);
  Tensor k = random_tensor(DType::f32, {1, 1, 1600, 4}, 2);
  Tensor v = random_tensor(DType::f32, {1, 1, 1600, 4}, 3);
};

// A tile of V that is read shows, since 0 times NaN is NaN.
TEST_P(BatchTest, HiddenAndFaintTilesAreSkipped) {
  const Islands p;
  Tensor spoilt = convert(p.v, DType::f32);
  for (int64_t index = 0; float& value : spoilt.values<float>()) {
    if (!Islands::is_seen(index++ / 4, 128)) value = kNan;
  }
  for (const auto& [dtype, hidden] : {std::pair{DType::boolean, 0.0},
                                      {DType::f16, -kInfinity},
                                      {DType::f32, std::numeric_limits<float>::lowest()},
                                      {DType::bf16, -0x1.fep127}}) {
    const Tensor mask = Islands::mask(dtype, hidden);
    const AttentionOptions options{.causal = true, .mask = mask};
    EXPECT_LT(max_error(run(p.q, p.k, spoilt, options, 3).out,
                        reference::attention(p.q, p.k, p.v, options)),
              1e-5)
        << to_string(dtype);
  }
}

TEST_P(BatchTest, ARowThatSeesOnlyFaintKeysStillAveragesThem) {
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  const Islands p;
  Tensor mask = Islands::mask(DType::f32, kLowest);
  const auto check = [&](const AttentionOptions& options) {
    EXPECT_LT(
        max_error(run(p.q, p.k, p.v, options, 3).out, reference::attention(p.q, p.k, p.v, options)),
        1e-5);
  };
  // The first few rows' bounds reach an island, and the others' do not.
  check({.window_left = 265, .mask = mask});
  std::ranges::fill(mask.values<float>().subspan(37 * 1600, 1600), kLowest);
  check({.mask = mask});
}

INSTANTIATE_TEST_SUITE_P(On, BatchTest, testing::ValuesIn(all_backends()),
                         testing::PrintToStringParamName());

TEST(BatchErrors, GiveTheIndexAndItsRange) {
  const Tensor x = filled({1, 1, 5, 32}, 0);
  const Tensor pool = filled({4, 1, 2, 32}, 0);
  const auto packed = [&](const std::vector<double>& offsets, AttentionOptions options = {}) {
    const Tensor given = integers({std::ssize(offsets)}, offsets);
    options.q_offsets = options.kv_offsets = given;
    attention(x, x, x, options);
  };
  EXPECT_ERROR(packed({1, 5}), "q_offsets[0] is 1, but must be 0");
  EXPECT_ERROR(packed({0, 3, 2}), "q_offsets[2] is 2, but must be from the one before, 3");
  EXPECT_ERROR(packed({0, 6}), "the number of rows, 5");
  EXPECT_ERROR(packed({0}), "q_offsets has shape [1]");
  EXPECT_ERROR(packed({0, 2, 5}, {.q_lengths = integers({2}, {3, 0})}), "[0] is 3, outside 0..2");
  EXPECT_ERROR(packed({0, 5}, {.page_table = integers({1, 1}, {0})}), "cannot both");
  EXPECT_ERROR(attention(pool, x, x, {.q_offsets = integers({2}, {0, 1})}), "a batch of 1");
  EXPECT_ERROR(attention(x, x, x, {.q_offsets = integers({3}, {0, 1, 2})}),
               "there are 2 sequences");
  EXPECT_ERROR(attention(x, x, x, {.kv_offsets = filled({2}, 0)}), "kv_offsets is f32");

  const Tensor table = integers({1, 2}, {3, 4});
  EXPECT_ERROR(attention(x, pool, pool, {.page_table = table}),
               "[0][1] is 4, but the pages are 0..3");
  EXPECT_ERROR(attention(x, pool, pool, {.kv_lengths = integers({1}, {5}), .page_table = table}),
               "is 5, outside 0..4");
  EXPECT_ERROR(attention(x, pool, pool, {.page_table = integers({2}, {0, 1})}),
               "[B, P] with B = 1");

  const Tensor bytes = filled(x.shape(), 0, DType::i8);
  EXPECT_ERROR(attention(x, bytes, x), "k is i8, so it needs k_scales");
  EXPECT_ERROR(attention(x, x, x, {.v_scales = filled({1}, 1)}), "v_scales are for i8");
  EXPECT_ERROR(attention(x, bytes, x, {.k_scales = filled({5, 4}, 1)}), "4 scales for a row of 32");
  EXPECT_ERROR(attention(x, bytes, x, {.k_scales = filled({4, 2}, 1)}), "to [1, 1, 5, 2]");
  EXPECT_ERROR(attention(x, x, x, {.alibi_slopes = filled({2}, 1)}), "[H] or [B, H] = [1, 1]");
}

}  // namespace
}  // namespace flashmoon::test
