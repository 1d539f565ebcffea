// The backward pass on every backend, against its oracle.
#include "attention/backward/cpu/pieces.h"
#include "attention/backward/gpu/backward_plan.h"
#include "backends.h"
#include "backward_problem.h"
#include "core/message.h"
#include "support/units.h"

namespace flashmoon::test {
namespace {

constexpr double kGradientTolerance = 2e-5;

void run_backward(const gpu::Device* device, const GradientViews& gradients,
                  const BackwardInputs& inputs, const AttentionOptions& options, int64_t splits) {
  const attn::HostBackward call = attn::validate_backward_on_host(gradients, inputs, options);
  if (device == nullptr) return attn::run_backward_on_cpu(call, {.splits = splits});
  attn::run_backward_on_gpu(*device, call, {.splits = splits}).get();
}

bool have_same_bits(const Gradients& a, const Gradients& b) {
  return std::ranges::equal(a.dq.bytes(), b.dq.bytes()) &&
         std::ranges::equal(a.dk.bytes(), b.dk.bytes()) &&
         std::ranges::equal(a.dv.bytes(), b.dv.bytes());
}

class Backward : public AttentionTest {
 protected:
  static Gradients checked(BackwardCase& c, int64_t splits = 0) {
    Gradients gradients = c.room();
    run(gradients.views(), c.inputs(), c.options, splits);
    EXPECT_LT(c.error_of(gradients), kGradientTolerance);
    return gradients;
  }

  static void run(const GradientViews& gradients, const BackwardInputs& inputs,
                  const AttentionOptions& options, int64_t splits = 0) {
    run_backward(on_gpu() ? &device() : nullptr, gradients, inputs, options, splits);
  }
};

INSTANTIATE_TEST_SUITE_P(On, Backward, testing::ValuesIn(all_machines()),
                         testing::PrintToStringParamName());

TEST_P(Backward, MatchesTheOracleOnRandomProblems) {
  const int count = (on_software_gpu() ? 2 : on_gpu() ? 20 : 200) * sweep_factor();
  const int first = on_gpu() ? 1000 * (1 + GetParam().default_limits) : 0;
  double worst = 0;
  for (int seed = first; seed < first + count; ++seed) {
    const BackwardProblem p(seed);
    SCOPED_TRACE(concat("seed ", seed, ": q ", p.q.shape, ", v ", p.v.shape));
    run(p.gradients, p.inputs, p.options, p.splits);
    const double error = p.error();
    EXPECT_LT(error, kGradientTolerance);
    EXPECT_TRUE(p.wrote_only_gradients());
    worst = std::max(worst, error);
  }
  RecordProperty("worst_error", to_string(worst));
}

TEST_P(Backward, RepeatsExactly) {
  BackwardCase c({});
  c.options = {.causal = true, .threads = 5};
  for (const int64_t splits : {0, 4})
    EXPECT_TRUE(have_same_bits(checked(c, splits), checked(c, splits)));
}

TEST_P(Backward, GivesZerosForRowsThatSeeNoKey) {
  BackwardCase c({.queries = 150, .keys = 40});
  c.options.window_right = 0;
  EXPECT_EQ(largest_in(checked(c).dq.view().slice(2, 0, 110)), 0);
}

TEST_P(Backward, TakesEmptyTensors) {
  using Sizes = BackwardCase::Sizes;
  for (const Sizes sizes : {Sizes{.batch = 0}, {.heads = 0}, {.queries = 0}, {.keys = 0}}) {
    BackwardCase c(sizes);
    const Tensor sinks = filled({sizes.heads}, 1);
    c.options.sinks = sinks;
    checked(c);
  }
}

TEST_P(Backward, SpreadsTheGradientOfARowWhoseMaskDrownsItsScores) {
  BackwardCase c({});
  Tensor mask = filled({1, 1, 40, 150}, 0);
  const auto drown = [&](Range rows, Range keys, double bias) {
    const MutableTensorView part =
        mask.view().slice(2, rows.begin, rows.end).slice(3, keys.begin, keys.end);
    copy(part, filled(part.shape, bias));
  };
  drown({0, 40}, {0, 120}, std::numeric_limits<float>::lowest());
  drown({20, 25}, {0, 150}, -1e30);
  drown({0, 40}, {64, 96}, -kInfinity);
  c.options = {.causal = true, .mask = mask};
  checked(c);
}

TEST_P(Backward, TakesWideHeadsAndTinyScales) {
  BackwardCase c({.queries = 9, .keys = 70, .depth = 150, .value_depth = 301});
  scale_rows(c.q, 1e20);
  scale_rows(c.k, 1e20);
  c.options.scale = 1e-41;
  Gradients gradients = checked(c);
  const Gradients expected = reference::attention_backward(c.inputs(), c.options);
  EXPECT_LT(max_error(gradients.dq, expected.dq), kGradientTolerance * largest_in(expected.dq));
  EXPECT_LT(max_error(gradients.dk, expected.dk), kGradientTolerance * largest_in(expected.dk));
}

// Copies of these sums for 16 pieces would take too much memory, so the pieces take turns.
TEST(BackwardOnCpu, GivesTheSameInRoundsAsInOnePiece) {
  const Tensor x = random_tensor(DType::f32, {1, 1, 12'000, 128}, 1, 0.5F);
  Tensor lse(DType::f32, {1, 1, 12'000});
  const AttentionOptions options{.window_left = 700, .window_right = 300, .lse = lse};
  const Tensor out = attention(x, x, x, options);
  const BackwardInputs inputs{x, x, x, out, lse, x};
  std::array gradients{attn::gradients_for(inputs, options), attn::gradients_for(inputs, options)};
  run_backward(nullptr, gradients[0].views(), inputs, options, 1);
  run_backward(nullptr, gradients[1].views(), inputs, options, 16);
  EXPECT_LT(worst_error(gradients[1].views(), gradients[0]), kGradientTolerance);
  EXPECT_FALSE(have_same_bits(gradients[0], gradients[1]));
}

TEST(BackwardInterface, RefusesByName) {
  BackwardCase c({});
  const BackwardInputs inputs = c.inputs();
  const Tensor table = filled({1, 1}, 0, DType::i32);
  EXPECT_ERROR(attention_backward(inputs, {.page_table = table}), "a paged cache");
  const Tensor levels = convert(c.k, DType::i8);
  EXPECT_ERROR(attention_backward({c.q, levels, c.v, inputs.out, inputs.lse, c.dout}),
               "an 8-bit cache");
  EXPECT_ERROR(attention_backward({c.q, c.k, c.v, inputs.out, inputs.lse, c.k}),
               "dout has shape [1, 1, 150, 16]");
  EXPECT_ERROR(attention_backward({c.q, c.k, c.v, inputs.out, {}, c.dout}), "lse has shape []");
  EXPECT_ERROR(attention_backward(inputs, {.dropout = 0.5}), "needs a seed");
  EXPECT_ERROR(attention_backward(inputs, {.dropout = kNan, .seed = 1}), "must be from 0 to 1");

  Gradients room = c.room();
  Tensor dsinks(DType::f32, {2});
  EXPECT_ERROR(attention_backward_into({room.dq, room.dk, room.dk}, inputs), "dk overlaps dv");
  EXPECT_ERROR(attention_backward_into({c.dout, room.dk, room.dv}, inputs), "dq overlaps dout");
  EXPECT_ERROR(attention_backward_into({room.dq, room.dq, room.dv}, inputs), "must be that of k");
  EXPECT_ERROR(attention_backward_into({room.dq, room.dk, room.dv, dsinks}, inputs),
               "sinks is not");
}

class FastBackward : public UnitsTest {
 protected:
  static Gradients checked(BackwardCase& c) {
    Gradients gradients = c.room();
    run(gradients.views(), c.inputs(), c.options);
    EXPECT_LT(c.error_of(gradients), 2 * rounding());
    return gradients;
  }

  static void run(const GradientViews& gradients, const BackwardInputs& inputs,
                  AttentionOptions options, int64_t splits = 0) {
    options.precision = Precision::fast;
    run_backward(on_gpu() ? &*device_with_matrix_units() : nullptr, gradients, inputs, options,
                 splits);
  }
};

INSTANTIATE_TEST_SUITE_P(On, FastBackward, testing::ValuesIn(all_units()),
                         testing::PrintToStringParamName());

TEST_P(FastBackward, MatchesTheOracleOnRandomProblems) {
  const bool is_brief = on_software_gpu();
  for (int seed = 7000; seed < 7000 + (is_brief ? 1 : 50) * sweep_factor(); ++seed) {
    const BackwardProblem p(seed, is_brief ? 24 : INT64_MAX);
    SCOPED_TRACE(concat("seed ", seed, ": q ", p.q.shape, ", v ", p.v.shape));
    run(p.gradients, p.inputs, p.options, p.splits);
    EXPECT_LT(p.error(), 8 * rounding());
    EXPECT_TRUE(p.wrote_only_gradients());
  }
}

TEST_P(FastBackward, RoundsAndRepeatsExactly) {
  BackwardCase c({}, DType::bf16);
  Gradients gradients = checked(c);
  EXPECT_GT(c.error_of(gradients), kGradientTolerance);
  EXPECT_TRUE(have_same_bits(gradients, checked(c)));
}

TEST_P(FastBackward, TakesBf16BeyondTheRangeOfF16) {
  for (const double size : {1e-20, 1e-9, 3e5, 1e20}) {
    SCOPED_TRACE(size);
    BackwardCase c({}, DType::bf16);
    scale_rows(c.q, size);
    scale_rows(c.k, 1 / size);
    scale_rows(c.v, 1 / size);
    scale_rows(c.dout, size);
    checked(c);
  }
}

// Only the rows that cannot see it have a gradient.
TEST_P(FastBackward, TakesAHiddenKeyOfAWildlyDifferentSize) {
  for (const double size : {1e4, 1e15}) {
    SCOPED_TRACE(size);
    BackwardCase c({}, DType::bf16);
    c.options.causal = true;
    scale_rows(c.v, size, {149, 150});
    scale_rows(c.dout, 0, {39, 40});
    checked(c);
  }
}

// Loss scaling finds its overflows that way.
TEST_P(FastBackward, HandsOnAnInfinityInDout) {
  BackwardCase c({}, DType::bf16);
  scale_rows(c.dout, kInfinity, {7, 8});
  Gradients gradients = c.room();
  run(gradients.views(), c.inputs(), c.options);
  for (const Tensor* gradient : {&gradients.dq, &gradients.dk, &gradients.dv})
    EXPECT_EQ(largest_in(*gradient), kInfinity);
}

}  // namespace
}  // namespace flashmoon::test
