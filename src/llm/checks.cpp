#include "llm/checks.h"

#include <algorithm>
#include <cmath>

#include "llm/cache.h"
#include "llm/loading.h"
#include "ops/check.h"

namespace flashmoon::llm {
namespace {

// Enough tokens for the GEMM and prefill kernels; then one more for the GEMV and decode kernels.
constexpr int64_t kPrefillTokens = 20;
constexpr int64_t kPositions = 256;
constexpr int64_t kGateVocabulary = 2048;
// The gate's cache is f16 and a GPU's products are fast, as a chat's are. It may round either way.
constexpr double kGateTolerance = 5e-3;
constexpr double kReferenceTolerance = 1e-3;

/// One network working through the fixed input, a step at a time.
class Run {
 public:
  Run(const Network& network, Precision precision)
      : network_(network), backend_(*network.backend), precision_(precision) {}

  Async<> start(DType kv) {
    if (precision_ == Precision::fast) co_await backend_.check_fast_kernels();
    co_await grow(cache_, network_, kv, kPositions);
    std::vector<Token> tokens(kPrefillTokens + 1);
    for (int64_t i = 0; i < std::ssize(tokens); ++i) {
      tokens[i] = static_cast<Token>((300 + 7919 * i) % network_.config.vocabulary);
    }
    backend_.write(cache_.tokens.slice(0, 0, std::ssize(tokens)),
                   {tokens.data(), {std::ssize(tokens)}});
  }

  std::vector<Step> steps(int64_t tokens, std::int32_t length) {
    backend_.write(cache_.length, {&length, {1}});
    const Activations activations(network_, tokens);
    std::vector<Step> all = layer_steps(network_, cache_, activations, precision_);
    all.push_back(head_step(network_, activations.x.slice(0, tokens - 1, tokens),
                            alloc_rows(network_, 1, network_.config.vocabulary), precision_));
    return all;
  }

  /// Runs the step, and starts reading what it wrote.
  std::vector<PendingRead> perform(const Step& step) const {
    const Program program = backend_.compile({step});
    backend_.run({&program});
    const auto* attend = std::get_if<Attend>(&step.work);
    // Attention's output is a transposed view of contiguous memory.
    const std::vector<Operand> outputs = attend != nullptr
                                             ? std::vector{attend->out.transpose(1, 2)}
                                             : ops::outputs_of(std::get<ops::Op>(step.work));
    std::vector<PendingRead> reads;
    reads.reserve(outputs.size());
    for (const Operand& output : outputs) reads.push_back(backend_.start_read(output));
    return reads;
  }

 private:
  const Network& network_;
  const Backend& backend_;
  Precision precision_;
  Cache cache_;
};

/// The largest difference as a share of the largest expected value; infinite for a NaN.
double relative_error(const Tensor& actual, const Tensor& expected) {
  const Tensor got = convert(actual, DType::f64);
  const Tensor wanted = convert(expected, DType::f64);
  double difference = 0;
  double largest = 1e-30;
  for (const double* value = got.values<double>().data();
       const double right : wanted.values<double>()) {
    const double apart = std::abs(*value++ - right);
    if (!std::isfinite(apart)) return HUGE_VAL;
    difference = std::max(difference, apart);
    largest = std::max(largest, std::abs(right));
  }
  return difference / largest;
}

bool is_finite(const Tensor& tensor) {
  const Tensor wide = convert(tensor, DType::f64);
  return std::ranges::all_of(wide.values<double>(), [](double x) { return std::isfinite(x); });
}

Async<Agreement> compare(const Network& tested, const Network& trusted, DType kv,
                         double tolerance) {
  Run ours(tested, tested.backend->device() ? resolve_precision(tested, {kv}) : Precision::exact);
  Run theirs(trusted, Precision::exact);
  co_await ours.start(kv);
  co_await theirs.start(kv);
  Agreement agreement{0, tolerance, ""};
  for (const bool prefill : {true, false}) {
    const int64_t tokens = prefill ? kPrefillTokens : 1;
    const auto length = static_cast<std::int32_t>(prefill ? kPrefillTokens : kPrefillTokens + 1);
    const std::vector<Step> our_steps = ours.steps(tokens, length);
    const std::vector<Step> their_steps = theirs.steps(tokens, length);
    for (std::size_t i = 0; i < our_steps.size(); ++i) {
      const auto actual = ours.perform(our_steps[i]);
      const auto expected = theirs.perform(their_steps[i]);
      for (std::size_t output = 0; output < actual.size(); ++output) {
        const Tensor got = co_await actual[output]();
        const Tensor wanted = co_await expected[output]();
        // A model whose keys overflow an f16 cache says nothing about the device in that type.
        if (wanted.dtype() == DType::f16 && !is_finite(wanted)) {
          co_return co_await compare(tested, trusted, DType::f32, tolerance);
        }
        const double error = relative_error(got, wanted);
        if (error < agreement.error) continue;
        agreement = {error, tolerance,
                     our_steps[i].name + (prefill ? ", in prefill" : ", in decode")};
        if (!agreement.matches()) co_return agreement;
      }
    }
  }
  co_return agreement;
}

}  // namespace

Async<Agreement> check_against_cpu(const Network& network, const Checkpoint& checkpoint,
                                   int threads) {
  const Extent extent{1, std::min(kGateVocabulary, network.config.vocabulary)};
  const Network tested = cut_to(network, extent);
  const PlacedNetwork trusted =
      place_network(network.config, checkpoint, network.quantization, cpu_backend(threads), extent);
  co_await trusted.network.backend->fill(trusted.transfers);
  co_return co_await compare(tested, trusted.network, DType::f16, kGateTolerance);
}

Async<Agreement> check_against_reference(const Network& network, const Checkpoint& checkpoint) {
  const Network trusted =
      co_await load_network(network.config, checkpoint, network.quantization, reference_backend());
  co_return co_await compare(network, trusted, DType::f32, kReferenceTolerance);
}

}  // namespace flashmoon::llm
