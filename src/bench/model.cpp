#include "bench/model.h"

#include <algorithm>

#include "bench/jobs.h"
#include "llm/cache_cost.h"
#include "os/os.h"

namespace flashmoon::bench {
namespace {

Async<DepthResult> measure_at(int64_t depth, const llm::Network& network, llm::Runner& runner,
                              const ModelSettings& settings) {
  RandomTokens random(network.config);
  const std::vector<Token> cached = random.after({}, depth);
  const auto time = [&](int64_t added, int64_t generated) {
    return time_jobs(runner, {{random.after(cached, added), settings.sampling, generated}});
  };
  // Each prompt is a token shorter than the last, as no two of a user's are alike.
  const auto prefill_rate = [&](int64_t run) -> Async<double> {
    const int64_t tokens = settings.prefill_tokens - run % ceil_div(settings.prefill_tokens, 2);
    co_return static_cast<double>(tokens) / (co_await time(tokens, 1)).first_seconds;
  };
  const auto decode_rate = [&](int64_t) -> Async<double> {
    co_return (co_await time(1, 1 + settings.decode_tokens)).tokens_per_second;
  };

  const double prefill = co_await median_of_runs(settings.repeats, prefill_rate);
  const double decode = co_await median_of_runs(settings.repeats, decode_rate);
  const int64_t step_bytes =
      network.step_bytes() + llm::CacheCost(network.config, settings.sequence.kv)
                                 .of_text(depth + settings.decode_tokens / 2);
  co_return DepthResult{depth, prefill, decode, decode * static_cast<double>(step_bytes) * 1e-9};
}

}  // namespace

Async<ModelResult> measure_model(const llm::Sources& files, const ModelSettings& settings) {
  ModelResult result;
  const llm::Network network = co_await load_for_timing(files, settings, result);
  for (const int64_t depth : settings.depths) {
    const int64_t longest =
        depth + std::max(settings.prefill_tokens, 1 + settings.decode_tokens) + 1;
    // Random weights soon repeat themselves, which drafting would turn into speed.
    llm::Runner runner(network, llm::alone({settings.sequence.kv, longest,
                                            settings.sequence.precision, Speculation::off}));
    result.depths.push_back(co_await measure_at(depth, network, runner, settings));
    result.cache_bytes = std::max(result.cache_bytes, runner.cache_bytes());
    if (settings.target)
      result.gpu_bytes = std::max(result.gpu_bytes, settings.target->statistics().live_bytes);
  }
  result.peak_host_bytes = os::peak_memory_bytes();
  co_return result;
}

}  // namespace flashmoon::bench
