// What the benchmarks of a model share: its network, and jobs of random tokens.
#pragma once

#include <algorithm>
#include <random>

#include "bench/model.h"
#include "core/stopwatch.h"
#include "llm/runner.h"

namespace flashmoon::bench {

/// Throws if the network fails the MATCH gate. Fills in the times and the weights' size.
Async<llm::Network> load_for_timing(const llm::Sources& files, const ModelSettings& settings,
                                    ModelResult& result);

class RandomTokens {
 public:
  explicit RandomTokens(const llm::Config& config) : vocabulary_(config.vocabulary) {}

  /// `prefix`, and `count` more. The first of them differs from that of the calls just before, so
  /// no more than the prefix is found in a cache.
  std::vector<Token> after(std::vector<Token> prefix, int64_t count);

 private:
  int64_t vocabulary_;
  int64_t calls_ = 0;
  std::mt19937 engine_{1};
};

struct JobTimes {
  /// Until each job has a token.
  double first_seconds = 0;
  /// Of all the jobs, from then until one of them ends.
  double tokens_per_second = 0;
};

/// Submits the jobs together, and runs them until one ends.
Async<JobTimes> time_jobs(llm::Runner& runner, std::vector<llm::Job> jobs);

/// The median of `figure_of(run)` for the runs from 0 to `repeats`. Runs with higher numbers come
/// first, for long enough that a GPU reaches its full clock.
Async<double> median_of_runs(int repeats, const auto& figure_of) {
  int64_t warm_up = repeats;
  co_await figure_of(warm_up++);
  for (const Stopwatch warming; warming.seconds() < 0.3;) co_await figure_of(warm_up++);
  std::vector<double> figures(repeats);
  for (int run = 0; run < repeats; ++run) figures[run] = co_await figure_of(run);
  std::ranges::sort(figures);
  co_return figures[figures.size() / 2];
}

}  // namespace flashmoon::bench
