// Chooses each step's rows. It touches no device, and is for one thread at a time.
//
// Jobs start in the order that they came, when there is a slot and there are pages for their
// prompts. Steps that read and steps that write take turns. If a job needs a page and there is
// none, the youngest gives its own up and waits, so the oldest always goes on.
#pragma once

#include "llm/job.h"

namespace flashmoon::llm {

/// A job that the scheduler has taken on.
struct Task {
  /// Its `prompt` has moved to `tokens`.
  Job job;
  Drafter drafter;
  /// The prompt and the reply, as far as the host knows it, and the length at which it ends.
  std::vector<Token> tokens;
  int64_t prompt_length = 0;
  int64_t final_length = 0;
  /// Tokens that queued steps will choose.
  int64_t awaited = 0;

  /// These hold while it runs. `queued` counts the positions that have been given to a step.
  std::optional<std::int32_t> slot{};
  Lease lease{};
  int64_t queued = 0;
  bool is_in_slot = false;

  Progress progress{};

  bool has_ended() const { return progress.finish || progress.failure; }
  int64_t unread() const { return std::ssize(tokens) - queued; }
  /// A single token left of a prompt is computed like one of the reply.
  bool is_reading() const { return slot && unread() > 1; }
  bool is_writing() const {
    return slot && !is_reading() && std::ssize(tokens) + awaited < final_length &&
           queued < lease.longest;
  }
};

using TaskPointer = std::shared_ptr<Task>;

struct Plan {
  Batch batch;
  /// For each entry: whose it is, and the draft that its rows after the first are.
  std::vector<TaskPointer> tasks{};
  std::vector<std::vector<Token>> drafts{};
  /// No step may be planned until this one's tokens are known.
  bool must_finish = false;
};

class Scheduler {
 public:
  Scheduler(const Sizing& sizing, Speculation speculation)
      : sizing_(sizing), speculation_(speculation), store_(sizing), most_running_(sizing.slots) {}

  /// The job has been checked.
  TaskPointer add(Job job);
  /// Each does nothing to a task that has ended.
  void finish(Task& task, FinishReason reason);
  void fail(Task& task, const std::exception_ptr& failure);

  /// Nothing if no task can go on until the steps that are queued have run.
  std::optional<Plan> plan(bool has_steps_queued, const StepCost& cost);
  /// Takes a step's tokens. Steps come back in the order that they were planned. Returns the
  /// entries whose logits were not finite; their tasks must be failed before the next plan.
  std::vector<std::size_t> receive(const Plan& plan, std::span<const Chosen> choices);

  /// The cache and all the steps that were queued are gone. If that was for want of memory, the
  /// tasks that might fit in less start again. The others fail.
  void lose_cache(const std::exception_ptr& failure, bool is_for_want_of_memory);

  EngineStatistics statistics() const;
  int64_t used_annexes() const { return store_.used_annexes(); }

 private:
  void admit();
  bool waits_for_prefix(const Task& task);
  void vacate(Task& task);
  void remove(Task& task);
  bool find_page(Task& task);
  void note_cached(Task& task);

  Plan plan_reading(const std::vector<TaskPointer>& readers, int64_t rows);
  std::optional<Plan> plan_writing(bool has_steps_queued, const StepCost& cost);
  void add_entry(Plan& plan, const TaskPointer& task, int64_t rows, std::vector<Token> draft = {});
  bool accept(Task& task, std::span<const Chosen> choices, std::span<const Token> draft);

  std::vector<TaskPointer> tasks_that(bool (Task::*are)() const) const;

  Sizing sizing_;
  Speculation speculation_;
  KvStore store_;
  /// Those that have not ended, oldest first.
  std::vector<TaskPointer> tasks_;
  /// Fewer than the slots, from when memory runs out until there is no task.
  int64_t most_running_;
  bool has_just_read_ = false;
  int64_t preemptions_ = 0;
};

}  // namespace flashmoon::llm
