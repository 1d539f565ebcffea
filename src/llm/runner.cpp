#include "llm/runner.h"

#include <algorithm>
#include <cmath>

#include "core/message.h"
#include "core/stopwatch.h"
#include "cpu/parallel.h"
#include "gpu/waiting.h"
#include "llm/cache_cost.h"
#include "os/threads.h"

namespace flashmoon::llm {
namespace {

constexpr double kMaxQueueDepth = 64;
constexpr double kLargestBias = 1e6;

void check_job(const Job& job, const Config& config, int64_t context) {
  const int64_t length = std::ssize(job.prompt);
  require(job.max_tokens > 0, "max_tokens is ", job.max_tokens, ", but must be at least 1");
  require(length > 0, "the prompt has no tokens");
  require(length < context, "the prompt has ", length, " tokens, but a context of ", context,
          " holds at most ", context - 1, " and a reply");
  check_tokens(config, job.prompt);
  ops::check_sampling(job.sampling);
  require(job.top_logprobs >= 0 && job.top_logprobs <= ops::kMaxAlternatives, "top_logprobs is ",
          job.top_logprobs, ", but must be from 0 to ", ops::kMaxAlternatives);
  require(std::ssize(job.biases) <= ops::kMaxBiases, "logit_bias has ", job.biases.size(),
          " tokens, but the limit is ", ops::kMaxBiases);
  for (const ops::Bias& bias : job.biases) {
    require(bias.token >= 0 && bias.token < config.vocabulary, "logit_bias: token ", bias.token,
            " is outside the model's vocabulary of ", config.vocabulary);
    require(std::abs(bias.value) <= kLargestBias, "logit_bias: token ", bias.token, " has ",
            bias.value, ", but a bias must be from ", -kLargestBias, " to ", kLargestBias);
  }
}

bool is_software(const std::optional<gpu::Device>& device) {
  return device && device->info().kind == gpu::AdapterKind::software;
}

}  // namespace

Progress Runner::Ticket::look() {
  const std::scoped_lock lock(runner_->mutex_);
  Progress progress = task_->progress;
  task_->progress.tokens.clear();
  return progress;
}

void Runner::Ticket::cancel() {
  if (!task_) return;
  const std::scoped_lock lock(runner_->mutex_);
  runner_->scheduler_.finish(*task_, FinishReason::cancelled);
}

Runner::Runner(const Network& network, const EngineOptions& options, std::vector<Token> suppressed)
    : network_(network),
      sizing_(size_for(network, options)),
      speculation_(options.speculate),
      suppressed_(std::move(suppressed)),
      scheduler_(sizing_, speculation_) {}

EngineStatistics Runner::statistics() const {
  const std::scoped_lock lock(mutex_);
  return scheduler_.statistics();
}

int64_t Runner::used_annexes() const {
  const std::scoped_lock lock(mutex_);
  return scheduler_.used_annexes();
}

int64_t Runner::cache_bytes() const {
  const CacheCost cost(network_.config, sizing_.kv);
  return executor_ ? executor_->pages() * cost.page + executor_->annexes() * cost.annex : 0;
}

Runner::Ticket Runner::submit(Job job) {
  check_job(job, network_.config, sizing_.context);
  const std::scoped_lock lock(mutex_);
  return {*this, scheduler_.add(std::move(job))};
}

Async<> Runner::advance(int seen) {
  std::unique_lock lock(mutex_);
  if (turn_ != seen) co_return;
  const bool is_taken = std::exchange(is_stepping_, true);
  lock.unlock();
  if (is_taken) co_return co_await os::wait_while(turn_, seen);

  try {
    co_await step();
  } catch (const OutOfMemory&) {
    recover(true);
  } catch (const std::bad_alloc&) {
    recover(true);
  } catch (...) {
    recover(false);
  }
  lock.lock();
  is_stepping_ = false;
  ++turn_;
  lock.unlock();
  os::end_waits(turn_);
}

Async<> Runner::step() {
  const Stopwatch elapsed;
  forget_moot_steps();
  sample_if_ready();
  while (std::optional<Plan> plan = next_plan()) {
    if (!executor_) executor_.emplace(network_, sizing_, suppressed_);
    co_await executor_->begin(plan->batch);
    queued_.push_back({std::move(*plan)});
    sample_if_ready();
  }
  if (queued_.empty()) co_return;
  co_await receive(queued_.front());
  if (queued_.front().plan.batch.kind == Batch::Kind::writing) {
    ++written_steps_;
    writing_seconds_ += elapsed.seconds();
  }
  queued_.pop_front();
  sample_if_ready();
}

/// Those that ran ahead for tasks that have all ended.
void Runner::forget_moot_steps() {
  const std::scoped_lock lock(mutex_);
  while (!queued_.empty() && std::ranges::all_of(queued_.front().plan.tasks, &Task::has_ended)) {
    queued_.pop_front();
  }
}

std::optional<Plan> Runner::next_plan() {
  const StepCost cost = step_cost();
  const std::size_t depth = queue_depth();
  const std::scoped_lock lock(mutex_);
  if (queued_.size() >= depth) return {};
  if (!queued_.empty() && (queued_.back().plan.must_finish || !queued_.back().choices)) return {};
  return scheduler_.plan(!queued_.empty(), cost);
}

void Runner::sample_if_ready() {
  if (queued_.empty()) return;
  auto& [plan, choices] = queued_.back();
  if (choices || (plan.batch.has_masks() && queued_.size() > 1)) return;
  choices = executor_.value().end(plan.batch, masks_for(plan));
}

/// A GPU's step is over sooner than one thread could work out the masks of a batch.
std::vector<std::uint32_t> Runner::masks_for(const Plan& plan) {
  const int64_t words = ops::mask_words(network_.config.vocabulary);
  std::vector<std::pair<std::size_t, int64_t>> first_rows;
  int64_t rows = 0;
  for (std::size_t index = 0; index < plan.tasks.size(); ++index) {
    if (!plan.batch.entries[index].is_masked) continue;
    first_rows.emplace_back(index, rows);
    rows += 1 + std::ssize(plan.drafts[index]);
  }
  std::vector<std::uint32_t> masks(rows * words, UINT32_MAX);
  const int threads = kConstraintsChangeThreads ? network_.backend->threads() : 1;
  cpu::parallel_for(cpu::resolve_threads(threads), std::ssize(first_rows), [&](int64_t masked) {
    const auto [index, row] = first_rows[masked];
    const std::span<const Token> draft = plan.drafts[index];
    constrain(*plan.tasks[index], draft, std::span(masks).subspan(row * words), words);
  });
  return masks;
}

/// Only whoever is stepping changes a task's tokens, so they are read without the lock.
void Runner::constrain(Task& task, std::span<const Token> draft, std::span<std::uint32_t> masks,
                       int64_t words) {
  std::vector<Token> reply(task.tokens.begin() + task.prompt_length, task.tokens.end());
  const std::size_t known = reply.size();
  reply.insert(reply.end(), draft.begin(), draft.end());
  try {
    for (std::size_t row = 0; row <= draft.size(); ++row) {
      task.job.constraint(std::span(reply).first(known + row), masks.subspan(row * words, words));
    }
  } catch (const Error&) {
    const std::scoped_lock lock(mutex_);
    scheduler_.fail(task, std::current_exception());
  }
}

Async<> Runner::receive(const Queued& oldest) {
  const Plan& plan = oldest.plan;
  const std::vector<Chosen> choices = co_await oldest.choices();
  std::unique_lock lock(mutex_);
  const std::vector<std::size_t> broken = scheduler_.receive(plan, choices);
  for (const std::size_t index : broken) {
    const Batch::Entry& entry = plan.batch.entries[index];
    lock.unlock();
    const Error cause = co_await explain_non_finite(executor_.value().cache(), network_, entry);
    lock.lock();
    scheduler_.fail(*plan.tasks[index], std::make_exception_ptr(cause));
  }
}

/// A GPU may report a failure late, when the cache already counts the work that failed. So nothing
/// on the backend is trusted again.
void Runner::recover(bool is_for_want_of_memory) {
  queued_.clear();
  executor_.reset();
  const std::scoped_lock lock(mutex_);
  scheduler_.lose_cache(std::current_exception(), is_for_want_of_memory);
}

/// Running ahead only wastes work where the host does the work itself. Where reading back is slow,
/// the queue also holds what the GPU gets through in a few readbacks.
std::size_t Runner::queue_depth() const {
  const std::optional<gpu::Device> device = network_.backend->device();
  const double least = !device || is_software(device) ? 1 : 3;
  return static_cast<std::size_t>(std::min(least + 4 * steps_in_a_readback(), kMaxQueueDepth));
}

double Runner::steps_in_a_readback() const {
  const std::optional<gpu::Device> device = network_.backend->device();
  if (!device || writing_seconds_ == 0) return 0;
  return gpu::readback_seconds(*device) * static_cast<double>(written_steps_) / writing_seconds_;
}

/// These are typical figures, and not measured here: drafts change the rounding, so the same
/// request should get the same ones each time.
StepCost Runner::step_cost() const {
  if (speculation_ == Speculation::on) return {.each_further_row = 0.02};
  const std::optional<gpu::Device> device = network_.backend->device();
  if (is_software(device)) return {.each_further_row = 1};
  if (device) return {.each_further_row = 0.08, .drafting = 0.6 + steps_in_a_readback()};
  return {.each_further_row = network_.is_quantized() ? 0.4 : 0.18, .group_rows = 4};
}

}  // namespace flashmoon::llm
