#include "llm/scheduler.h"

#include <algorithm>
#include <map>

namespace flashmoon::llm {
namespace {

// A chat's next prompt may differ in the last few tokens of this one, which open the reply.
constexpr int64_t kReplyOpening = 16;

bool is_running(const TaskPointer& task) { return task->slot.has_value(); }

ops::SampleRule rule_of(const Task& task) {
  ops::SampleRule rule = ops::SampleRule::of(task.job.sampling);
  rule.reply_start = static_cast<std::int32_t>(task.prompt_length);
  rule.biases = static_cast<std::int32_t>(task.job.biases.size());
  rule.alternatives = task.job.top_logprobs;
  return rule;
}

std::optional<FinishReason> reason_to_end(const Task& task) {
  const int64_t length = std::ssize(task.tokens);
  if (std::ranges::count(task.job.end_tokens, task.tokens.back()) > 0) return FinishReason::stop;
  if (length - task.prompt_length == task.job.max_tokens) return FinishReason::length;
  return length == task.final_length ? std::optional(FinishReason::context) : std::nullopt;
}

}  // namespace

TaskPointer Scheduler::add(Job job) {
  std::vector<Token> prompt = std::move(job.prompt);
  const int64_t length = std::ssize(prompt);
  const int64_t final_length = length + std::min(job.max_tokens, sizing_.context - length);
  const auto task = std::make_shared<Task>(
      Task{std::move(job), Drafter(speculation_), std::move(prompt), length, final_length});
  tasks_.push_back(task);
  admit();
  return task;
}

void Scheduler::finish(Task& task, FinishReason reason) {
  if (task.has_ended()) return;
  task.progress.finish = reason;
  remove(task);
}

void Scheduler::fail(Task& task, const std::exception_ptr& failure) {
  if (task.has_ended()) return;
  task.progress.failure = failure;
  remove(task);
}

std::optional<Plan> Scheduler::plan(bool has_steps_queued, const StepCost& cost) {
  admit();
  if (has_just_read_ || tasks_that(&Task::is_reading).empty()) {
    std::optional<Plan> writing = plan_writing(has_steps_queued, cost);
    if (writing) has_just_read_ = false;
    if (writing || has_steps_queued) return writing;
  }
  const std::vector<TaskPointer> readers = tasks_that(&Task::is_reading);
  if (readers.empty()) return std::nullopt;
  has_just_read_ = true;
  const bool has_writers = !tasks_that(&Task::is_writing).empty();
  return plan_reading(readers, has_writers ? sizing_.read_rows_beside_writers : sizing_.read_rows);
}

std::vector<std::size_t> Scheduler::receive(const Plan& plan, std::span<const Chosen> choices) {
  std::vector<std::size_t> broken;
  for (std::size_t index = 0; index < plan.tasks.size(); ++index) {
    Task& task = *plan.tasks[index];
    const Batch::Entry& entry = plan.batch.entries[index];
    task.progress.read = std::clamp(entry.positions.end, task.progress.read, task.prompt_length);
    if (!entry.rule) continue;
    const std::span<const Token> draft = plan.drafts[index];
    if (!task.has_ended() && !accept(task, choices.first(1 + draft.size()), draft)) {
      broken.push_back(index);
    }
    choices = choices.subspan(1 + draft.size());
  }
  return broken;
}

void Scheduler::lose_cache(const std::exception_ptr& failure, bool is_for_want_of_memory) {
  const int64_t running = std::ranges::count_if(tasks_, is_running);
  const bool was_crowded = running > 1 || store_.has_claimed_pages();
  for (const TaskPointer& task : std::vector(tasks_)) {
    if (!is_for_want_of_memory || (is_running(task) && !was_crowded)) fail(*task, failure);
    vacate(*task);
    task->awaited = 0;
  }
  store_ = KvStore(sizing_);
  if (!is_for_want_of_memory || !was_crowded) return;
  store_.ignore_claims();
  if (!tasks_.empty()) most_running_ = std::max<int64_t>(running / 2, 1);
}

EngineStatistics Scheduler::statistics() const {
  const int64_t running = std::ranges::count_if(tasks_, is_running);
  return {running,
          std::ssize(tasks_) - running,
          kPageTokens * sizing_.pages,
          kPageTokens * store_.used_pages(),
          kPageTokens * store_.kept_pages(),
          preemptions_};
}

void Scheduler::admit() {
  std::vector<bool> is_taken(sizing_.slots);
  for (const TaskPointer& task : tasks_) {
    if (task->slot) is_taken[*task->slot] = true;
  }
  for (const TaskPointer& task : tasks_) {
    if (std::count(is_taken.begin(), is_taken.end(), true) >= most_running_) return;
    if (task->slot || waits_for_prefix(*task)) continue;
    // No younger task goes past one that lacks room, which could otherwise wait for ever.
    std::optional lease = task->awaited == 0 ? store_.acquire(task->tokens) : std::nullopt;
    if (!lease) return;
    const auto slot = std::find(is_taken.begin(), is_taken.end(), false);
    *slot = true;
    task->slot = static_cast<std::int32_t>(slot - is_taken.begin());
    task->lease = std::move(*lease);
    task->lease.marks.insert(round_down(task->prompt_length - kReplyOpening, kPageTokens));
    task->queued = task->lease.cached;
    if (!task->progress.reused) task->progress.reused = task->progress.read = task->queued;
  }
}

/// Whether another task is about to cache a page that this one could share. It is marked for that.
bool Scheduler::waits_for_prefix(const Task& task) {
  const std::span<const Token> reusable = std::span(task.tokens).first(task.tokens.size() - 1);
  return std::ranges::any_of(tasks_that(&Task::is_reading), [&](const TaskPointer& reader) {
    const int64_t common = std::ranges::mismatch(reusable, reader->tokens).in1 - reusable.begin();
    const int64_t shared = round_down(common, kPageTokens);
    if (shared <= reader->queued || shared <= store_.shared_tokens(reusable)) return false;
    reader->lease.marks.insert(shared);
    return true;
  });
}

void Scheduler::vacate(Task& task) {
  store_.release(task.lease, task.job.claim);
  task.slot.reset();
  task.is_in_slot = false;
}

void Scheduler::remove(Task& task) {
  vacate(task);
  task.job.claim.reset();
  std::erase_if(tasks_, [&](const TaskPointer& each) { return each.get() == &task; });
  if (tasks_.empty()) most_running_ = sizing_.slots;
}

/// For the task's next position. False if it must wait for an older task to end.
bool Scheduler::find_page(Task& task) {
  while (!store_.extend(task.lease, task.queued + 1)) {
    Task& youngest = **std::find_if(tasks_.rbegin(), tasks_.rend(), is_running);
    if (&youngest == &task) return false;
    vacate(youngest);
    ++preemptions_;
  }
  return true;
}

/// Steps run in order, so a later one may use what an earlier one is only queued to compute.
void Scheduler::note_cached(Task& task) {
  const auto known = std::min<std::size_t>(task.queued, task.tokens.size());
  if (task.slot) store_.record(task.lease, std::span(task.tokens).first(known));
}

/// Half of the rows go to the prompts that are nearest their end, so that a short one does not wait
/// for a long one. The rest go to the oldest, so that a long one does not wait for ever.
Plan Scheduler::plan_reading(const std::vector<TaskPointer>& readers, int64_t rows) {
  std::map<const Task*, int64_t> shares;
  const auto deal = [&](const std::vector<TaskPointer>& order, int64_t most) {
    for (const TaskPointer& task : order) {
      const int64_t more = std::min(most, task->unread() - shares[task.get()]);
      shares[task.get()] += more;
      most -= more;
      rows -= more;
    }
  };
  std::vector<TaskPointer> shortest = readers;
  std::ranges::stable_sort(shortest, {}, &Task::unread);
  deal(shortest, rows / 2);
  deal(readers, rows);

  Plan plan{.batch = {Batch::Kind::reading}, .must_finish = true};
  for (const TaskPointer& task : readers) {
    if (shares[task.get()] > 0) add_entry(plan, task, shares[task.get()]);
  }
  return plan;
}

std::optional<Plan> Scheduler::plan_writing(bool has_steps_queued, const StepCost& cost) {
  std::vector<TaskPointer> writers;
  std::vector<DraftOffer> offers;
  for (const TaskPointer& task : tasks_) {
    if (!task->is_writing() || !find_page(*task)) continue;
    writers.push_back(task);
    offers.push_back(
        {&task->drafter, std::min(task->final_length - 1, task->lease.longest) - task->queued - 1});
  }
  if (writers.empty()) return std::nullopt;
  const int64_t rows = std::min(sizing_.write_rows, std::ssize(writers) + sizing_.draft_rows);
  const std::vector<int64_t> lengths = choose_draft_lengths(offers, cost, rows);
  // A draft goes on from the latest token, which the host must know.
  if (has_steps_queued && std::ranges::max(lengths) > 0) return std::nullopt;

  Plan plan{.batch = {Batch::Kind::writing}};
  for (std::size_t index = 0; index < writers.size(); ++index) {
    Task& task = *writers[index];
    const bool drafts =
        lengths[index] > 0 && store_.extend(task.lease, task.queued + 1 + lengths[index]);
    add_entry(plan, writers[index], 1,
              drafts ? task.drafter.draft(task.tokens, lengths[index]) : std::vector<Token>());
    plan.must_finish |= drafts;
  }
  return plan;
}

void Scheduler::add_entry(Plan& plan, const TaskPointer& task, int64_t rows,
                          std::vector<Token> draft) {
  const Range positions{task->queued, task->queued + rows + std::ssize(draft)};
  Batch::Entry entry{task->slot.value(), positions, {}};
  store_.provide(task->lease, entry, !draft.empty());
  if (std::exchange(task->is_in_slot, true)) {
    entry.first_new = std::ssize(task->tokens);
  } else {
    entry.new_tokens = task->tokens;
    entry.biases = task->job.biases;
  }
  entry.new_tokens.insert(entry.new_tokens.end(), draft.begin(), draft.end());
  task->queued += rows;
  if (task->unread() <= 0) {
    entry.rule = rule_of(*task);
    entry.is_masked = task->job.constraint != nullptr;
    ++task->awaited;
  }
  note_cached(*task);
  plan.batch.entries.push_back(std::move(entry));
  plan.tasks.push_back(task);
  plan.drafts.push_back(std::move(draft));
}

/// A row counts if the draft before it was right. False if one that counts has no token.
bool Scheduler::accept(Task& task, std::span<const Chosen> choices, std::span<const Token> draft) {
  --task.awaited;
  task.progress.drafted += std::ssize(draft);
  for (std::size_t row = 0; row < choices.size(); ++row) {
    const Token token = choices[row].token;
    if (token < 0) return false;
    const bool was_drafted = row < draft.size() && token == draft[row];
    task.tokens.push_back(token);
    task.drafter.follow(task.tokens);
    task.progress.tokens.push_back(choices[row]);
    task.progress.accepted += was_drafted ? 1 : 0;
    task.queued += was_drafted ? 1 : 0;
    note_cached(task);
    if (const std::optional<FinishReason> reason = reason_to_end(task)) finish(task, *reason);
    if (task.has_ended() || !was_drafted) break;
  }
  if (std::ssize(task.tokens) > task.lease.longest) vacate(task);
  return true;
}

std::vector<TaskPointer> Scheduler::tasks_that(bool (Task::*are)() const) const {
  std::vector<TaskPointer> found;
  std::ranges::copy_if(tasks_, std::back_inserter(found), are);
  return found;
}

}  // namespace flashmoon::llm
