// Attention at Precision::fast, on matrix units, against the oracle.
#include <functional>
#include <numeric>
#include <random>

#include "attention/cpu/kernels.h"
#include "attention/gpu/plan.h"
#include "core/message.h"
#include "random_problem.h"
#include "support/units.h"

namespace flashmoon::test {
namespace {

using Kernel = attn::Tuning::Kernel;

Tensor mapped(const TensorView& view, const auto& function) {
  Tensor wide = convert(view, DType::f64);
  for (int64_t index = 0; double& value : wide.values<double>()) value = function(value, index++);
  return wide;
}

double longest_row(const TensorView& view) {
  const std::vector<double> values = values_of(view);
  double longest = 0;
  for (auto row = values.begin(); row != values.end(); row += view.shape[3]) {
    longest = std::fmax(longest, std::inner_product(row, row + view.shape[3], row, 0.0));
  }
  return std::sqrt(longest);
}

class FastAttention : public UnitsTest {
 protected:
  static void run(const MutableTensorView& out, const TensorView& q, const TensorView& k,
                  const TensorView& v, const AttentionOptions& options, int64_t splits = 0,
                  Kernel kernel = Kernel::prefill) {
    const attn::HostCall call = attn::validate_on_host(out, q, k, v, options);
    const attn::Tuning tuning{kernel, splits};
    if (!on_gpu()) return attn::run_on_cpu(call, tuning);
    attn::run_on_gpu(*device_with_matrix_units(), call, tuning).get();
  }

  /// The most that rounding q and k can move a score.
  static double score_shift(const TensorView& q, const TensorView& k,
                            const AttentionOptions& options) {
    double scale = std::abs(options.scale.value_or(1 / std::sqrt(q.shape[3])));
    if (options.k_scales) scale *= max_error(*options.k_scales, filled(options.k_scales->shape, 0));
    return (rounding_of(q.dtype) + rounding_of(k.dtype)) * scale * longest_row(q) * longest_row(k);
  }

  /// An output is a weighted mean of V. If each weight and value is off by a share, then the output
  /// is off by that share of the same mean of |V|, and as much again through the sum of the
  /// weights.
  static void check(const MutableTensorView& out, const TensorView& q, const TensorView& k,
                    const TensorView& v, AttentionOptions options, int64_t splits = 0,
                    Kernel kernel = Kernel::prefill) {
    options.precision = Precision::fast;
    run(out, q, k, v, options, splits, kernel);
    const std::optional<MutableTensorView> lse = options.lse;
    Tensor expected_lse(DType::f64, {q.shape[0], q.shape[1], q.shape[2]});
    options.lse = expected_lse;
    const std::vector<double> expected = values_of(reference::attention(q, k, v, options));
    const auto sizes_of = [](const TensorView& view) {
      return convert(mapped(view, [](double value, int64_t) { return std::abs(value); }),
                     view.dtype);
    };
    const Tensor sizes = sizes_of(v);
    std::optional<Tensor> scales;
    if (options.v_scales) options.v_scales = scales.emplace(sizes_of(*options.v_scales));
    const std::vector<double> means = values_of(reference::attention(q, k, sizes, options));

    const double shift = score_shift(q, k, options);
    const double share = 2 * (rounding() + shift) + rounding_of(v.dtype);
    double worst = 0;
    for (std::size_t i = 0; const double actual : values_of(out)) {
      const double floor = out.dtype == DType::f16 ? 0x1p-24 : 1e-300;
      const double allowed =
          share * means[i] + last_place(out.dtype) * std::abs(expected[i]) + floor;
      const double used = std::abs(actual - expected[i]) / allowed;
      ++i;
      worst = std::isnan(used) ? kInfinity : std::max(worst, used);
    }
    EXPECT_LE(worst, 1);
    if (lse) EXPECT_LT(max_error(*lse, expected_lse, 1e-6), shift + 1e-5);
  }

  /// Causal, for 2 heads of 40 queries and 150 keys. `change` is given each value and its row.
  struct Case {
    DType dtype;
    Tensor q = random_tensor(dtype, {1, 2, 40, 16}, 1);
    Tensor k = random_tensor(dtype, {1, 1, 150, 16}, 2);
    Tensor v = random_tensor(dtype, {1, 1, 150, 16}, 3);

    void change(Tensor& tensor, const auto& function) const {
      const auto by_row = [&](double value, int64_t index) { return function(value, index / 16); };
      tensor = convert(mapped(tensor, by_row), dtype);
    }
    void scale(Tensor& tensor, double factor) const {
      change(tensor, [&](double value, int64_t) { return value * factor; });
    }
    void check(int64_t splits = 1) const {
      Tensor out(DType::f32, q.shape());
      Tensor lse(DType::f32, {1, 2, 40});
      FastAttention::check(out, q, k, v, {.causal = true, .lse = lse}, splits);
    }
  };
};

TEST_P(FastAttention, MatchesTheOracleOnRandomProblems) {
  // Each problem compiles a shader, which takes a software adapter a second for each 10 of depth.
  const bool is_brief = on_software_gpu();
  const int count = (is_brief ? 2 : GetParam().on_cpu == &kPlainTiles ? 50 : 100) * sweep_factor();
  for (int seed = 9000; seed < 9000 + count; ++seed) {
    const RandomProblem p(seed, seed % 2 == 0 ? Batching::plain : Batching::any,
                          is_brief ? 24 : INT64_MAX);
    SCOPED_TRACE(concat("seed ", seed, ": q ", p.q.shape, ", v ", p.v.shape));
    check(p.out, p.q, p.k, p.v, p.options, p.splits);
    EXPECT_TRUE(p.wrote_only_out());
  }
}

TEST_P(FastAttention, FollowsScoresThatRiseOrFallAlongTheKeys) {
  for (const double slope : {0.02, 0.2, 4.0, -0.2}) {
    SCOPED_TRACE(slope);
    Case c{operand_type()};
    c.change(c.q, [](double value, int64_t row) { return 0.1 * value + (row % 3 == 0 ? 0 : 0.5); });
    c.change(c.k,
             [&](double value, int64_t key) { return value + slope * static_cast<double>(key); });
    c.check();
    c.check(3);
  }
}

// These scores are exact, so the tolerance owes nothing to their size.
TEST_P(FastAttention, WeighsScoresOfAnySizeAgainstEachOther) {
  const Tensor v = random_tensor(operand_type(), {1, 1, 200, 8}, 1);
  for (const double offset : {-65536.0, -224.0, 224.0, 288.0, 65536.0}) {
    SCOPED_TRACE(offset);
    const auto of_columns = [](int64_t rows, const auto& first, const auto& second) {
      const auto value = [&](double, int64_t index) {
        return index % 8 == 0 ? first(index / 8) : index % 8 == 1 ? second(index / 8) : 0.0;
      };
      return convert(mapped(filled({1, 1, rows, 8}, 0), value), operand_type());
    };
    const Tensor q =
        of_columns(20, [&](int64_t) { return offset / 32; }, [](int64_t) { return 1; });
    const Tensor k = of_columns(
        200, [](int64_t) { return 32.0; },
        [](int64_t key) { return static_cast<double>(key == 150 ? 9 : key % 3); });
    Tensor out(DType::f32, q.shape());
    run(out, q, k, v, {.scale = 1, .precision = Precision::fast}, 1);
    EXPECT_LT(max_error(out, reference::attention(q, k, v, {.scale = 1})), 4 * rounding());
  }
}

TEST_P(FastAttention, TakesBf16BeyondTheRangeOfF16) {
  for (const double size : {1e-30, 1e-7, 3e5, 1e30}) {
    SCOPED_TRACE(size);
    Case c{DType::bf16};
    c.scale(c.q, size);
    c.scale(c.k, 1 / size);
    c.scale(c.v, size);
    c.check();
  }
  Case largest{DType::bf16};
  largest.scale(largest.v, 1e36);
  largest.check();
}

TEST_P(FastAttention, TakesRowsOfWildlyDifferentSizes) {
  for (const int64_t odd_key : {0, 130}) {
    for (const double size : {1e-12, 1e4, 1e20}) {
      SCOPED_TRACE(concat(size, " at key ", odd_key));
      const auto one_row = [&](double value, int64_t key) {
        return key == odd_key ? value * size : value;
      };
      Case c{DType::bf16};
      c.change(c.q, [&](double value, int64_t row) { return row == 7 ? value * 1e-12 : value; });
      c.change(c.v, one_row);
      c.check();
      // This key scores so low that no row weighs it.
      c = {DType::bf16};
      c.change(c.q, [](double value, int64_t) { return std::abs(value); });
      c.change(c.k, [&](double value, int64_t key) {
        return key == odd_key ? -std::abs(value) * size : value;
      });
      c.check(2);
    }
  }
}

TEST_P(FastAttention, IsTheDefaultOnHardwareFor16BitTensorsAndRepeatsExactly) {
  const Case c{operand_type()};
  const auto bytes_at = [&](Precision precision, DType dtype) {
    Tensor out(dtype, c.q.shape());
    run(out, c.q, c.k, c.v, {.causal = true, .precision = precision});
    return std::vector(out.bytes().begin(), out.bytes().end());
  };
  for (const DType dtype : {operand_type(), DType::f32}) {
    const auto fast = bytes_at(Precision::fast, dtype);
    const auto exact = bytes_at(Precision::exact, dtype);
    EXPECT_NE(fast, exact);
    EXPECT_EQ(bytes_at(Precision::automatic, dtype),
              dtype != DType::f32 && !on_software_gpu() ? fast : exact);
  }
}

TEST_P(FastAttention, TakesTallTilesAndLeavesToThePlainKernelWhatItCannot) {
  const Tensor q = random_tensor(operand_type(), {1, 1, 300, 16}, 1);
  const Tensor k = random_tensor(operand_type(), {1, 1, 70, 16}, 2);
  Tensor out(operand_type(), q.shape());
  for (const int rows : {32, 64, 256}) check(out, q, k, k, {.block_rows = rows});
  check(out, q, k.view().slice(2, 0, 0), k.view().slice(2, 0, 0), {});
  const Tensor wide = random_tensor(operand_type(), {1, 1, 20, 520}, 3);
  Tensor wide_out(operand_type(), wide.shape());
  check(wide_out, wide, wide, wide, {});
}

// The second document's rows see nothing in the first tiles, and a stretch of the summary ends
// within it. One shader serves all the variants.
TEST_P(FastAttention, TakesMasksThatHideOrBiasAnyPartOfATile) {
  constexpr int64_t kQueries = 70;
  constexpr int64_t kKeys = 1100;
  constexpr double kLowest = std::numeric_limits<float>::lowest();
  const Tensor q = random_tensor(operand_type(), {1, 2, kQueries, 16}, 1);
  const Tensor k = random_tensor(operand_type(), {1, 1, kKeys, 16}, 2);
  const auto in_documents = [](int64_t query, int64_t key) {
    return (query < 21) == (key < 950) && (7 * query + key) % 11 != 0;
  };
  const std::function<double(int64_t, int64_t)> biases[] = {
      [&](int64_t query, int64_t key) { return in_documents(query, key) ? 0 : -kInfinity; },
      [&](int64_t query, int64_t key) { return in_documents(query, key) ? 0 : kLowest; },
      [&](int64_t query, int64_t key) {
        return !in_documents(query, key) ? kLowest : query == 40 && key == 1030 ? 3 : 0;
      },
      [&](int64_t query, int64_t key) {
        return in_documents(query, key) && query != 40 ? 0 : kLowest;
      }};
  for (int variant = 0; const auto& bias : biases) {
    const auto at = [&](double, int64_t index) { return bias(index / kKeys, index % kKeys); };
    const Tensor mask = convert(mapped(filled({kQueries, kKeys}, 0), at), DType::f32);
    for (const int window : {2000, 133}) {
      SCOPED_TRACE(concat("variant ", variant, ", window ", window));
      Tensor out(DType::f32, q.shape());
      check(out, q, k, k, {.causal = true, .window_left = window, .mask = mask}, 1);
    }
    ++variant;
  }
}

TEST_P(FastAttention, TakesEightBitsWhoseScalesLieFarApart) {
  const Tensor q = random_tensor(operand_type(), {1, 4, 1, 32}, 1);
  const auto any_byte = [](double, int64_t index) {
    return static_cast<double>(index * 37 % 256 - 128);
  };
  const Tensor levels = convert(mapped(filled({1, 1, 90, 32}, 0), any_byte), DType::i8);
  const Tensor k_scales = random_tensor(DType::f32, {1, 1, 90, 2}, 2, 0.01F);
  const Tensor length = tensor_of({1}, {71}, DType::i32);
  for (const double size : {0.0, 1e-9, 1e-4, 1.0, 300.0, 1e9}) {
    SCOPED_TRACE(size);
    const auto one_apart = [&](double value, int64_t key) {
      return key == 70 ? size : 1 + value / 4;
    };
    const Tensor v_scales =
        convert(mapped(random_tensor(DType::f32, {1, 1, 90, 1}, 3), one_apart), DType::f32);
    Tensor out(DType::f32, q.shape());
    AttentionOptions options{.kv_lengths = length, .k_scales = k_scales, .v_scales = v_scales};
    check(out, q, levels, levels, options, 1);
    options.window_left = 0;
    check(out, q, levels, levels, options, 1);
  }
}

TEST_P(FastAttention, KeepsTheLastBitsOfF16) {
  const Case c{DType::f16};
  Tensor out(DType::f16, c.q.shape());
  run(out, c.q, c.k, c.v, {.precision = Precision::fast});
  EXPECT_LT(max_error(out, reference::attention(c.q, c.k, c.v), last_place(DType::f16)), 3e-4);
}

TEST_P(FastAttention, TakesScalesOfAnySizeAndSign) {
  for (const double scale : {0.0, -0.3, 3e-9, 1e-12, 7e5}) {
    SCOPED_TRACE(scale);
    Case c{DType::bf16};
    if (scale != 0) c.scale(c.k, 0.3 / std::abs(scale));
    Tensor out(DType::bf16, c.q.shape());
    check(out, c.q, c.k, c.v, {.scale = scale}, 2);
  }
}

class FastDecodingOnTiles : public FastAttention {};

TEST_P(FastDecodingOnTiles, MatchesTheOracleForAnyRowsAndRunsOfKeys) {
  std::mt19937 engine(1);
  const auto one_of = [&](std::initializer_list<int64_t> sizes) {
    return sizes.begin()[engine() % sizes.size()];
  };
  for (int seed = 0; seed < 40; ++seed) {
    const int64_t queries = one_of({1, 1, 2, 3});
    const int64_t heads = 2 * one_of({3, 4, 5, 7});
    const int64_t depth = one_of({32, 64, 96});
    const int64_t value_depth = one_of({32, 96, 128});
    const int64_t page_keys = one_of({16, 23, 50, 141});
    SCOPED_TRACE(concat("seed ", seed));
    const Tensor q =
        random_tensor(seed % 4 == 0 ? DType::f32 : DType::bf16, {1, heads, queries, depth}, seed);
    // K has its heads innermost, and V its keys in reverse.
    const Tensor k = random_tensor(DType::bf16, {3, page_keys, 2, depth}, seed + 100);
    const Tensor v = random_tensor(DType::bf16, {3, 2, page_keys, value_depth}, seed + 200);
    TensorView reversed = v.view().slice(2, page_keys - 1, page_keys);
    reversed.shape = v.shape();
    reversed.strides[2] = -value_depth;
    const Tensor table = tensor_of({1, 3}, {2, 0, 1}, DType::i32);
    const Tensor mask = random_tensor(DType::f32, {queries, 3 * page_keys}, seed);
    Tensor out(DType::f32, {1, heads, queries, value_depth});
    Tensor lse(DType::f32, {1, heads, queries});
    AttentionOptions options{.causal = true, .lse = lse, .page_table = table};
    if (seed % 3 == 0) options.mask = mask;
    if (seed % 5 == 0) options.scale = -0.3;
    const TensorView keys = k.view().transpose(1, 2);
    check(out, q, keys, reversed, options, 1 + seed % 2, Kernel::decode);

    Tensor exact(DType::f32, out.shape());
    options.precision = Precision::exact;
    run(exact, q, keys, reversed, options, 1, Kernel::decode);
    EXPECT_GT(max_error(out, exact), 1e-5) << "nothing was rounded, so no tile was used";
  }
}

std::vector<Units> units_with_tiles() {
  std::vector<Units> all = all_units();
  std::erase_if(all, [](const Units& units) {
    return units.on_cpu == nullptr || units.on_cpu->multiply_in_place == nullptr;
  });
  return all;
}

INSTANTIATE_TEST_SUITE_P(On, FastDecodingOnTiles, testing::ValuesIn(units_with_tiles()),
                         testing::PrintToStringParamName());

TEST(FastDecoding, TakesAGpusMatrixUnitsWhereTheDecodeKernelWouldLagBehindMemory) {
  const auto suits = [](DType cache, int64_t group, int64_t keys) {
    const Tensor row(DType::f16, {128});
    const TensorView k = broadcast(row.view(), {1, 8, keys, 128});
    Tensor q(DType::f16, {1, 8 * group, 1, 128});
    Tensor out(DType::f16, q.shape());
    attn::HostCall problem = attn::validate_on_host(out, q, k, k, {});
    problem.cache_type = cache;
    return attn::suits_matrix_units(problem, gpu::AdapterKind::discrete);
  };
  EXPECT_TRUE(suits(DType::i8, 16, 32768));
  EXPECT_FALSE(suits(DType::i8, 4, 32768));
  EXPECT_TRUE(suits(DType::f16, 8, 32768));
  EXPECT_FALSE(suits(DType::f16, 4, 32768));
  EXPECT_FALSE(suits(DType::f16, 8, 512));
  EXPECT_FALSE(suits(DType::f32, 16, 32768));
}

// Queries and weights become 16-bit integers, so each moves by up to 2^-16 of the largest beside
// it.
TEST(FastDecoding, FromEightBitsErrsFarLessThanTheyDo) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    for (const int64_t page_keys : {5, 77}) {
      const Shape pool{3, 2, page_keys, 64};
      Tensor q = random_tensor(DType::f32, {1, 14, 1, 64}, 1);
      const Tensor levels = convert(random_tensor(DType::f32, pool, 2, 70), DType::i8);
      const Tensor scales = random_tensor(DType::f16, {3, 2, page_keys, 1}, 3, 0.02F);
      const Tensor table = tensor_of({1, 3}, {2, 0, 1}, DType::i32);
      const auto at = [&](Precision precision) {
        Tensor out(DType::f32, q.shape());
        attn::run_on_cpu(attn::validate_on_host(out, q, levels, levels,
                                                {.precision = precision,
                                                 .page_table = table,
                                                 .k_scales = scales,
                                                 .v_scales = scales}),
                         {Kernel::decode});
        return out;
      };
      const double error = max_error(at(Precision::fast), at(Precision::exact));
      EXPECT_GT(error, 2e-6);
      EXPECT_LT(error, 1e-3);
      q.values<float>()[9] = kNan;
      EXPECT_EQ(std::ranges::count_if(values_of(at(Precision::fast)),
                                      [](double x) { return std::isnan(x); }),
                64);
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

INSTANTIATE_TEST_SUITE_P(On, FastAttention, testing::ValuesIn(all_units()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace flashmoon::test
