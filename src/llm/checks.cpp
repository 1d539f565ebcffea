#include "llm/checks.h"

#include <algorithm>
#include <cmath>

#include "llm/executor.h"
#include "llm/loading.h"

namespace flashmoon::llm {
namespace {

// Enough tokens for the GEMM and prefill kernels; then one more for the GEMV and decode kernels.
constexpr int64_t kPrefillTokens = 20;
// The input is not on the first page, so that the table of pages is checked too.
constexpr Page kPagesBefore = 3;
constexpr int64_t kGateVocabulary = 2048;
// The gate's cache is f16 and a GPU's products are fast, as a chat's are. It may round either way.
constexpr double kGateTolerance = 5e-3;
constexpr double kReferenceTolerance = 1e-3;

/// One network working through the fixed input, a step at a time.
class Run {
 public:
  Run(const Network& network, const SequenceOptions& options)
      : network_(network), executor_(network, with_room_for_input(network, options)) {}

  Async<std::vector<Step>> steps(Range positions) {
    Batch::Entry entry = lone_entry(network_.config, {kPagesBefore}, positions, kPrefillTokens + 1);
    entry.first_new = positions.begin;
    for (int64_t at = positions.begin; at < positions.end; ++at) {
      entry.new_tokens.push_back(
          static_cast<Token>((300 + 7919 * at) % network_.config.vocabulary));
    }
    const Batch batch{Batch::Kind::writing, {entry}};
    co_return co_await executor_.steps_for(batch);
  }

  /// Runs the step, and starts reading what it wrote.
  std::vector<PendingRead> perform(const Step& step) const {
    const Backend& backend = *network_.backend;
    backend.run(backend.compile({step}));
    std::vector<PendingRead> reads;
    // Each fills its memory, though not always in the order of its axes.
    for (const Operand& output : ops::outputs_of(step.op)) {
      reads.push_back(backend.start_read({output.data, output.dtype, {output.elements()}}));
    }
    return reads;
  }

 private:
  static Sizing with_room_for_input(const Network& network, const SequenceOptions& options) {
    Sizing sizing = size_for_check(network, options, (kPagesBefore + 1) * kPageTokens);
    sizing.write_rows = kPrefillTokens;
    return sizing;
  }

  const Network& network_;
  Executor executor_;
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
  Run ours(tested, {kv, 0, tested.backend->device() ? Precision::automatic : Precision::exact});
  Run theirs(trusted, {kv, 0, Precision::exact});
  Agreement agreement{0, tolerance, ""};
  for (const bool prefill : {true, false}) {
    const Range positions =
        prefill ? Range{0, kPrefillTokens} : Range{kPrefillTokens, kPrefillTokens + 1};
    const std::vector<Step> our_steps = co_await ours.steps(positions);
    const std::vector<Step> their_steps = co_await theirs.steps(positions);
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

/// Enough for one of each kind of mixer.
int64_t layers_for_gate(const Config& config) {
  const auto other = std::ranges::find_if(config.layers, [&](const LayerConfig& layer) {
    return layer.mixer.index() != config.layers.front().mixer.index();
  });
  return other == config.layers.end() ? 1 : other - config.layers.begin() + 1;
}

}  // namespace

Async<Agreement> check_against_cpu(const Network& network, const Checkpoint& checkpoint,
                                   int threads) {
  const Extent extent{layers_for_gate(network.config),
                      std::min(kGateVocabulary, network.config.vocabulary)};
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
