// Drives a scheduler and an executor for any number of callers, at the level of tokens.
//
// Each caller submits a job, and then alternates `look` and `advance` until it has ended. Whoever
// calls `advance` while no one else is in it runs the next step, for everyone. So there is no
// thread to start, and the same code serves JavaScript, whose callers are coroutines on one thread.
//
// On a GPU, steps are queued ahead of their readback, so that it never waits for the host. A token
// depends only on the seed, its position and the tokens before it. So a step that ran past a stop
// is undone by forgetting it. A constraint needs the token before, so such a step is queued ahead
// but for its sampling, which follows when that token is back.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "llm/scheduler.h"

namespace flashmoon::llm {

class Runner {
 public:
  /// A submitted job. Dropping it cancels that.
  class Ticket {
   public:
    Ticket(Runner& runner, TaskPointer task) : runner_(&runner), task_(std::move(task)) {}
    Ticket(Ticket&&) noexcept = default;
    Ticket& operator=(Ticket&&) = delete;
    ~Ticket() { cancel(); }

    Progress look();
    void cancel();

   private:
    Runner* runner_;
    TaskPointer task_;
  };

  /// The network must outlive it, and it its tickets. The `suppressed` tokens are never chosen.
  Runner(const Network& network, const EngineOptions& options, std::vector<Token> suppressed = {});

  const Sizing& sizing() const { return sizing_; }
  EngineStatistics statistics() const;
  int64_t used_annexes() const;
  /// The memory that the pools have so far. Not while a step runs.
  int64_t cache_bytes() const;

  /// Throws for a job that could never run.
  Ticket submit(Job job);

  /// Changes with each step. Read it before looking.
  int turn() const { return turn_; }
  /// Returns once the turn is no longer `seen`. A step's failure goes to the jobs that it ends.
  Async<> advance(int seen);

 private:
  struct Queued {
    Plan plan;
    /// Empty while its sampling waits for masks.
    PendingChoices choices{};
  };

  Async<> step();
  void forget_moot_steps();
  std::optional<Plan> next_plan();
  void sample_if_ready();
  std::vector<std::uint32_t> masks_for(const Plan& plan);
  void constrain(Task& task, std::span<const Token> draft, std::span<std::uint32_t> masks,
                 int64_t words);
  Async<> receive(const Queued& oldest);
  void recover(bool is_for_want_of_memory);
  std::size_t queue_depth() const;
  double steps_in_a_readback() const;
  StepCost step_cost() const;

  const Network& network_;
  Sizing sizing_;
  Speculation speculation_;
  std::vector<Token> suppressed_;

  /// Guards these two and the tasks. It is never held while the backend works.
  mutable std::mutex mutex_;
  Scheduler scheduler_;
  bool is_stepping_ = false;
  std::atomic<int> turn_ = 0;

  /// The rest belong to whoever is stepping.
  std::optional<Executor> executor_;
  std::deque<Queued> queued_;
  /// The steps that have written so far, and the time spent in `step` for them.
  int64_t written_steps_ = 0;
  double writing_seconds_ = 0;
};

}  // namespace flashmoon::llm
