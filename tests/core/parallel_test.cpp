#include "cpu/parallel.h"

#include <atomic>
#include <thread>

#include "support/support.h"

namespace flashmoon::test {
namespace {

TEST(ParallelFor, RunsEachTaskOnceForConcurrentCallers) {
  const auto caller = [] {
    for (int round = 0; round < 300; ++round) {
      std::vector<int> runs(round % 40);
      cpu::parallel_for(1 + round % 5, std::ssize(runs), [&](int64_t task) { ++runs[task]; });
      EXPECT_THAT(runs, testing::Each(1));
      cpu::parallel_stream(1 + round % 7, std::ssize(runs), [&](int64_t task) { ++runs[task]; });
      EXPECT_THAT(runs, testing::Each(2));
    }
  };
  std::thread other(caller);
  caller();
  other.join();
}

TEST(ParallelFor, WakesSleepingWorkers) {
  for (int round = 0; round < 3; ++round) {
    std::atomic<int> arrived = 0;
    cpu::parallel_for(3, 3, [&](int64_t) {
      ++arrived;
      while (arrived < 3) std::this_thread::yield();
    });
    EXPECT_EQ(arrived, 3);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

TEST(ParallelFor, OneThreadIsTheCallers) {
  const auto caller = std::this_thread::get_id();
  cpu::parallel_for(1, 100, [&](int64_t) { EXPECT_EQ(std::this_thread::get_id(), caller); });
}

TEST(ParallelFor, RethrowsAndStaysUsable) {
  EXPECT_ERROR(cpu::parallel_for(4, 100, [](int64_t) { throw Error("task failed"); }),
               "task failed");
  std::atomic<int> runs = 0;
  cpu::parallel_for(4, 100, [&](int64_t) { ++runs; });
  EXPECT_EQ(runs, 100);
}

}  // namespace
}  // namespace flashmoon::test
