// The backward pass on every backend, against its oracle.
#include <hwy/targets.h>

#include "attention/backward/cpu/pieces.h"
#include "attention/backward/gpu/backward_plan.h"
#include "backends.h"
#include "backward_problem.h"
#include "core/message.h"
#include "support/units.h"

namespace flashmoon::test {
namespace {

constexpr double kGradientTolerance = 2e-5;

bool is_thorough() { return std::getenv("FLASHMOON_THOROUGH") != nullptr; }

void run_backward(const gpu::Device* device, const GradientViews& gradients,
                  const BackwardInputs& inputs, const AttentionOptions& options, int64_t splits) {
  const attn::HostBackward call = attn::validate_backward_on_host(gradients, inputs, options);
  if (device == nullptr) return attn::run_backward_on_cpu(call, {.splits = splits});
  attn::run_backward_on_gpu(*device, call, {.splits = splits}).get();
}

class Backward : public AttentionTest {
 protected:
  static void run(const GradientViews& gradients, const BackwardInputs& inputs,
                  const AttentionOptions& options, int64_t splits = 0) {
    run_backward(on_gpu() ? &device() : nullptr, gradients, inputs, options, splits);
  }
};

INSTANTIATE_TEST_SUITE_P(On, Backward, testing::ValuesIn(all_machines()),
                         testing::PrintToStringParamName());

TEST_P(Backward, MatchesTheOracleOnRandomProblems) {
  const int count = (on_gpu() ? 20 : 200) * (is_thorough() ? 10 : 1);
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

class FastBackward : public UnitsTest {
 protected:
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
  const bool is_brief = on_software_gpu() && !is_thorough();
  for (int seed = 7000; seed < 7000 + (is_brief ? 8 : 50); ++seed) {
    const BackwardProblem p(seed, is_brief ? 24 : INT64_MAX);
    SCOPED_TRACE(concat("seed ", seed, ": q ", p.q.shape, ", v ", p.v.shape));
    run(p.gradients, p.inputs, p.options, p.splits);
    EXPECT_LT(p.error(), 8 * rounding());
    EXPECT_TRUE(p.wrote_only_gradients());
  }
}

}  // namespace
}  // namespace flashmoon::test
