// Runs independent tasks on a pool of threads.
#pragma once

#include <cstdint>

namespace flashmoon::cpu {

/// The thread count that a caller's request stands for: 0 is one for each usable core.
int resolve_threads(int requested);

/// A borrowed `void(int64_t)`; unlike std::function it never allocates.
class TaskRef {
 public:
  template <class Function>
  TaskRef(const Function& function)
      : function_(&function), call_([](const void* erased, std::int64_t index) {
          (*static_cast<const Function*>(erased))(index);
        }) {}

  void operator()(std::int64_t index) const { call_(function_, index); }

 private:
  const void* function_;
  void (*call_)(const void*, std::int64_t);
};

/// Calls task(0) to task(count - 1), starting them in that order, on the calling thread and up to
/// `threads - 1` others. Rethrows the first exception. Concurrent callers get separate threads.
void parallel_for(int threads, std::int64_t count, TaskRef task);

/// The same in another order, for tasks that read memory one after another: each thread works
/// through a share of neighbours, so that it can fetch ahead, and then helps with the other shares.
void parallel_stream(int threads, std::int64_t count, TaskRef task);

}  // namespace flashmoon::cpu
