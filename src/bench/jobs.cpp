#include "bench/jobs.h"

#include <algorithm>

#include "bench/kernels.h"
#include "core/message.h"
#include "llm/checks.h"
#include "llm/loading.h"
#include "llm/stored_model.h"

namespace flashmoon::bench {
namespace {

llm::StoredTensor random_weight(const std::string& name, const Shape& shape) {
  return random_stored(DType::bf16, shape, std::hash<std::string>()(name),
                       name.ends_with("norm.weight") || name.ends_with("scalar") ? 1 : 0.02F);
}

}  // namespace

Async<llm::Network> load_for_timing(const llm::Sources& files, const ModelSettings& settings,
                                    ModelResult& result) {
  const std::shared_ptr<llm::StoredModel> stored = co_await llm::StoredModel::open(files);
  llm::Checkpoint checkpoint{random_weight};
  if (!settings.random_weights) checkpoint = co_await stored->tensors();
  const llm::Config& config = stored->config();
  const Stopwatch elapsed;
  llm::Network network = co_await llm::load_network(config, checkpoint, settings.weights,
                                                    backend_for(settings.target, settings.threads));
  result.load_seconds = elapsed.seconds();
  const Agreement gate = co_await llm::check_against_cpu(network, checkpoint, settings.threads);
  result.gate_seconds = elapsed.seconds() - result.load_seconds;
  require(gate.matches(), "the model differs from the CPU's by ", gate.error, " at ", gate.op);
  result.weight_bytes = network.weight_bytes();
  co_return network;
}

std::vector<Token> RandomTokens::after(std::vector<Token> prefix, int64_t count) {
  for (int64_t index = 0; index < count; ++index) {
    const int64_t any = index == 0 ? calls_++ : static_cast<int64_t>(engine_());
    prefix.push_back(static_cast<Token>(any % vocabulary_));
  }
  return prefix;
}

Async<JobTimes> time_jobs(llm::Runner& runner, std::vector<llm::Job> jobs) {
  const Stopwatch elapsed;
  std::vector<llm::Runner::Ticket> tickets;
  tickets.reserve(jobs.size());
  for (llm::Job& job : jobs) tickets.push_back(runner.submit(std::move(job)));
  std::vector<int64_t> counts(tickets.size());
  JobTimes times;
  int64_t timed_tokens = 0;
  for (bool has_one_ended = false; !has_one_ended;) {
    co_await runner.advance(runner.turn());
    for (std::size_t index = 0; index < tickets.size(); ++index) {
      const llm::Progress progress = tickets[index].look();
      if (progress.failure) std::rethrow_exception(progress.failure);
      counts[index] += std::ssize(progress.tokens);
      if (times.first_seconds > 0) timed_tokens += std::ssize(progress.tokens);
      has_one_ended |= progress.finish.has_value();
    }
    if (times.first_seconds == 0 && std::ranges::min(counts) > 0)
      times.first_seconds = elapsed.seconds();
  }
  require(times.first_seconds > 0, "one reply ended before all had begun; ask for more tokens");
  if (timed_tokens > 0) {
    times.tokens_per_second =
        static_cast<double>(timed_tokens) / (elapsed.seconds() - times.first_seconds);
  }
  co_return times;
}

}  // namespace flashmoon::bench
