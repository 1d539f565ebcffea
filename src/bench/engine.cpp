#include "bench/engine.h"

#include <algorithm>

#include "bench/jobs.h"

namespace flashmoon::bench {
namespace {

class Trials {
 public:
  Trials(const llm::Network& network, const ModelSettings& settings, const OnFigure& report)
      : network_(network), settings_(settings), report_(report), random_(network.config) {}

  void batch(int sequences) {
    // The first to start write a little while the last are read.
    const int64_t tokens = settings_.decode_tokens + sequences * settings_.prefill_tokens / 64;
    const int64_t context = settings_.prefill_tokens + tokens;
    llm::Runner runner = runner_for(context, sequences);
    const double rate = median([&] {
      std::vector<llm::Job> jobs(sequences);
      for (llm::Job& job : jobs) job = job_of({}, settings_.prefill_tokens, tokens);
      return time_jobs(runner, std::move(jobs)).get().tokens_per_second;
    });
    report_(concat(sequences, " decoding together, tokens/s"), rate);
  }

  /// Each round has lengths that no round before it had, whose mean is the repeated length.
  void lengths() {
    constexpr int64_t kMean = 320;
    constexpr int64_t kMostApart = 192;
    const int64_t pairs = network_.backend->device() ? 12 : 1;
    llm::Runner runner = runner_for(kMean + kMostApart + 1);
    int64_t apart = 0;
    for (const int64_t stride : {0, 73}) {
      const double rate = median([&] {
        double seconds = 0;
        for (int64_t pair = 0; pair < pairs; ++pair) {
          apart = (apart + stride) % (kMostApart + 1);
          seconds +=
              first_seconds(runner, {}, kMean - apart) + first_seconds(runner, {}, kMean + apart);
        }
        return static_cast<double>(2 * pairs * kMean) / seconds;
      });
      report_(concat("Prompts of ", stride == 0 ? "320" : "128 to 512", ", tokens/s"), rate);
    }
  }

  void prefix() {
    constexpr int64_t kCached = 4000;
    constexpr int64_t kNew = 20;
    llm::Runner runner = runner_for(kCached + kNew + 1);
    // A GPU compiles its shaders the first time.
    if (network_.backend->device()) first_seconds(runner, {}, kCached + kNew);
    const std::vector<Token> cached = random_.after({}, kCached);
    report_("First token after 4,020 new, ms", 1e3 * first_seconds(runner, cached, kNew));
    report_("First token after 4,000 cached and 20 new, ms",
            1e3 * median([&] { return first_seconds(runner, cached, kNew); }));
  }

  /// At this temperature a model writes noise, which holds nothing to copy.
  void drafts() {
    const int64_t context = settings_.prefill_tokens + settings_.decode_tokens;
    llm::Runner plain = runner_for(context);
    llm::Runner drafting = runner_for(context, 1, Speculation::automatic);
    const auto rate_on = [&](llm::Runner& runner) {
      llm::Job job = job_of({}, settings_.prefill_tokens, settings_.decode_tokens);
      job.sampling = {.temperature = 5, .top_k = 1000};
      return time_jobs(runner, {job}).get().tokens_per_second;
    };
    report_("Drafting on auto with nothing to copy, % of the speed without",
            median([&] { return 100 * rate_on(drafting) / rate_on(plain); }));
  }

 private:
  llm::Runner runner_for(int64_t context, int sequences = 1,
                         Speculation speculate = Speculation::off) const {
    return {network_,
            {settings_.sequence.kv, context, settings_.sequence.precision, speculate,
             sequences * round_up(context, llm::kPageTokens), sequences}};
  }

  llm::Job job_of(const std::vector<Token>& prefix, int64_t added, int64_t generated) {
    return {random_.after(prefix, added), settings_.sampling, generated};
  }

  double first_seconds(llm::Runner& runner, const std::vector<Token>& prefix, int64_t added) {
    return time_jobs(runner, {job_of(prefix, added, 1)}).get().first_seconds;
  }

  double median(const auto& figure) const {
    return median_of_runs(settings_.repeats, [&](int64_t) -> Async<double> { co_return figure(); })
        .get();
  }

  const llm::Network& network_;
  const ModelSettings& settings_;
  const OnFigure& report_;
  RandomTokens random_;
};

}  // namespace

void measure_engine(const llm::Sources& files, const EngineSettings& settings,
                    const OnFigure& report) {
  ModelResult loading;
  const llm::Network network = load_for_timing(files, settings.model, loading).get();
  Trials trials(network, settings.model, report);
  const auto wants = [&](const char* part) { return std::ranges::count(settings.parts, part) > 0; };
  if (wants("batches")) {
    for (const int sequences : settings.batches) trials.batch(sequences);
  }
  if (wants("lengths")) trials.lengths();
  if (wants("prefix")) trials.prefix();
  if (wants("drafts")) trials.drafts();
}

}  // namespace flashmoon::bench
