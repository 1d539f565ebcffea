#include "bench/model.h"

#include <algorithm>
#include <random>

#include "bench/kernels.h"
#include "core/message.h"
#include "core/stopwatch.h"
#include "llm/checks.h"
#include "llm/context.h"
#include "llm/loading.h"
#include "os/os.h"

namespace flashmoon::bench {
namespace {

/// The median of `rate_of(run)` for the runs from 0 to `repeats`. Runs with higher numbers come
/// first, for long enough that a GPU reaches its full clock.
Async<double> median_rate(int repeats, const auto& rate_of) {
  int64_t warm_up = repeats;
  co_await rate_of(warm_up++);
  for (const Stopwatch warming; warming.seconds() < 0.3;) co_await rate_of(warm_up++);
  std::vector<double> rates(repeats);
  for (int run = 0; run < repeats; ++run) rates[run] = co_await rate_of(run);
  std::ranges::sort(rates);
  co_return rates[rates.size() / 2];
}

llm::StoredTensor random_weight(const std::string& name, const Shape& shape) {
  return random_stored(DType::bf16, shape, std::hash<std::string>()(name),
                       name.ends_with("norm.weight") ? 1 : 0.02F);
}

Async<DepthResult> measure_at(int64_t depth, const llm::Network& network, llm::Context& context,
                              const ModelSettings& settings) {
  std::vector<Token> prompt(depth);
  std::mt19937 engine(1);
  const auto any_token = [&] { return static_cast<Token>(engine() % network.config.vocabulary); };
  std::ranges::generate(prompt, any_token);
  // Each run's first new token differs from the last run's, so the cache keeps exactly `depth`.
  Token first = 0;
  const auto start = [&](int64_t added, int64_t generated) -> Async<> {
    prompt.resize(depth + added);
    std::generate(prompt.begin() + depth, prompt.end(), any_token);
    prompt[depth] = first ^= 1;
    const llm::Context::Request request{.sampling = settings.sampling, .max_tokens = generated};
    co_await context.start(prompt, request);
    co_await context.next();
  };
  // Each prompt is a token shorter than the last, as no two of a user's are alike.
  const auto prefill_rate = [&](int64_t run) -> Async<double> {
    const int64_t tokens = settings.prefill_tokens - run % ceil_div(settings.prefill_tokens, 2);
    const Stopwatch elapsed;
    co_await start(tokens, 1);
    co_return static_cast<double>(tokens) / elapsed.seconds();
  };
  const auto decode_rate = [&](int64_t) -> Async<double> {
    co_await start(1, 1 + settings.decode_tokens);
    const Stopwatch elapsed;
    for (int64_t token = 0; token < settings.decode_tokens; ++token) co_await context.next();
    co_return static_cast<double>(settings.decode_tokens) / elapsed.seconds();
  };

  const double prefill = co_await median_rate(settings.repeats, prefill_rate);
  const double decode = co_await median_rate(settings.repeats, decode_rate);
  const int64_t step_bytes =
      network.step_bytes + network.config.cache_bytes_per_token(settings.sequence.kv) *
                               (depth + settings.decode_tokens / 2);
  co_return DepthResult{depth, prefill, decode, decode * static_cast<double>(step_bytes) * 1e-9};
}

}  // namespace

Async<ModelResult> measure_model(const llm::Sources& files, const ModelSettings& settings) {
  llm::Config config = llm::parse_config(co_await llm::read_text(files, "config.json"));
  llm::Checkpoint checkpoint = random_weight;
  if (!settings.random_weights) checkpoint = co_await llm::open_checkpoint(files, config);
  ModelResult result;
  const Stopwatch elapsed;
  const llm::Network network = co_await llm::load_network(
      config, checkpoint, settings.weights, backend_for(settings.target, settings.threads));
  result.load_seconds = elapsed.seconds();
  const Agreement gate = co_await llm::check_against_cpu(network, checkpoint, settings.threads);
  result.gate_seconds = elapsed.seconds() - result.load_seconds;
  require(gate.matches(), "the model differs from the CPU's by ", gate.error, " at ", gate.op);

  result.weight_bytes = network.weight_bytes;
  for (const int64_t depth : settings.depths) {
    const int64_t longest =
        depth + std::max(settings.prefill_tokens, 1 + settings.decode_tokens) + 1;
    llm::Context context(network, {settings.sequence.kv, longest, settings.sequence.precision});
    result.depths.push_back(co_await measure_at(depth, network, context, settings));
    result.cache_bytes = std::max(result.cache_bytes, context.cache_bytes());
    if (settings.target)
      result.gpu_bytes = std::max(result.gpu_bytes, settings.target->statistics().live_bytes);
  }
  result.peak_host_bytes = os::peak_memory_bytes();
  co_return result;
}

}  // namespace flashmoon::bench
