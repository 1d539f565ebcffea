#include "cpu/parallel.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "os/os.h"
#include "os/threads.h"

namespace flashmoon::cpu {
namespace {

constexpr int kMaxThreads = 1024;

// Waking a thread takes tens of microseconds, as long as a whole decode call. So workers spin this
// long after a job, which carries them over the gap to an engine's next call.
constexpr std::chrono::microseconds kSpinTime{300};

template <class Condition>
bool spin_until(const Condition& done) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 32; ++i) {
      if (done()) return true;
      hwy::Pause();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

// Workers that serve one caller at a time. The caller offers seats at its job, works too, and
// waits only for workers that took a seat: one that is slow to wake, or that did not survive a
// fork, delays nothing.
class Crew {
 public:
  void run(int helpers, std::int64_t count, const TaskRef& task) {
    hire(helpers);
    task_ = &task;
    count_ = count;
    next_ = 0;
    finished_ = 0;
    seats_ = helpers;
    if (sleepers_ > 0) {
      ++alarms_;
      os::wake(alarms_, helpers);
    }
    work();
    const int seated = helpers - seats_.exchange(0);
    while (!spin_until([&] { return finished_ == seated; })) std::this_thread::yield();
    if (failed_.exchange(false)) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  /// If the system has no more threads to give, those present do all the tasks.
  void hire(int helpers) {
    const auto body = [](void* crew) { static_cast<Crew*>(crew)->serve(); };
    while (workers_ < helpers && os::start_thread(body, this)) ++workers_;
  }

  [[noreturn]] void serve() {
    const auto seat_free = [this] { return seats_ > 0; };
    while (true) {
      if (!spin_until(seat_free)) {
        const int heard = alarms_;
        ++sleepers_;
        if (!seat_free()) os::sleep_while(alarms_, heard);
        --sleepers_;
      }
      int seats = seats_;
      if (seats > 0 && seats_.compare_exchange_strong(seats, seats - 1)) {
        work();
        ++finished_;
      }
    }
  }

  void work() {
    try {
      for (std::int64_t index = next_++; index < count_; index = next_++) (*task_)(index);
    } catch (...) {
      next_ = count_;
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  // Idle workers poll `seats_`, so the busy ones' counter has another cache line.
  alignas(64) std::atomic<std::int64_t> next_ = 0;
  const TaskRef* task_ = nullptr;
  std::int64_t count_ = 0;
  std::exception_ptr failure_;
  std::atomic<bool> failed_ = false;
  std::atomic<int> finished_ = 0;
  int workers_ = 0;
  alignas(64) std::atomic<int> seats_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<int> alarms_ = 0;
};

// Borrows an idle crew, or founds one. Crews live until the process ends: joining threads from a
// static destructor can deadlock when a library is unloaded.
class Lease {
 public:
  Lease() {
    const std::scoped_lock lock(idle().mutex);
    if (idle().crews.empty()) idle().crews.push_back(new Crew);
    crew_ = idle().crews.back();
    idle().crews.pop_back();
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() {
    const std::scoped_lock lock(idle().mutex);
    idle().crews.push_back(crew_);
  }

  Crew* operator->() const { return crew_; }

 private:
  struct Idle {
    std::mutex mutex;
    std::vector<Crew*> crews;
  };

  static Idle& idle() {
    static auto* const shared = new Idle;
    return *shared;
  }

  Crew* crew_;
};

}  // namespace

int resolve_threads(int requested) {
  static const int cores = os::usable_cores();
  return std::min(requested > 0 ? requested : cores, kMaxThreads);
}

void parallel_for(int threads, std::int64_t count, TaskRef task) {
  const auto helpers = static_cast<int>(std::min<std::int64_t>(threads, count) - 1);
  if (helpers > 0) {
    Lease()->run(helpers, count, task);
  } else {
    for (std::int64_t index = 0; index < count; ++index) task(index);
  }
}

void parallel_stream(int threads, std::int64_t count, TaskRef task) {
  struct alignas(64) Share {
    std::atomic<std::int64_t> taken = 0;
  };
  std::array<Share, 64> shares;
  const auto used = std::min<std::int64_t>({threads, count, std::ssize(shares)});
  parallel_for(threads, std::min<std::int64_t>(threads, count), [&](std::int64_t thread) {
    for (std::int64_t turn = 0; turn < used; ++turn) {
      const std::int64_t share = (thread + turn) % used;
      const std::int64_t first = share * count / used;
      const std::int64_t size = (share + 1) * count / used - first;
      std::atomic<std::int64_t>& taken = shares[share].taken;
      if (taken >= size) continue;
      for (std::int64_t index = taken++; index < size; index = taken++) task(first + index);
    }
  });
}

}  // namespace flashmoon::cpu
