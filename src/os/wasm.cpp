// What wasm has of an operating system: web/src/core/services.ts. It has no files and no terminal.
#include <cstdlib>

#include "core/stopwatch.h"
#include "js/value.h"
#include "os/os.h"
#include "os/threads.h"

namespace flashmoon::os {
namespace {

constexpr std::size_t kStackBytes = 256 << 10;
constexpr std::int64_t kPageBytes = 64 << 10;
constexpr double kSecondsBetweenYields = 0.016;

int* address_of(std::atomic<int>& word) { return reinterpret_cast<int*>(&word); }

/// Suspends a coroutine until the next `end_waits`.
struct Waiting : std::suspend_always {
  static std::vector<std::coroutine_handle<>>& all() {
    static std::vector<std::coroutine_handle<>> waiters;
    return waiters;
  }

  void await_suspend(std::coroutine_handle<> waiter) const { all().push_back(waiter); }
};

}  // namespace

int usable_cores() { return static_cast<int>(js::services()["cores"].number()); }

std::int64_t usable_memory_bytes() { return std::int64_t{1} << 32; }

std::int64_t peak_memory_bytes() {
  return static_cast<std::int64_t>(__builtin_wasm_memory_size(0)) * kPageBytes;
}

void prefer_huge_pages(std::span<const std::byte> /*bytes*/) {}

OpenFile open_file(const std::filesystem::path& path) {
  fail("cannot open ", display(path), ": wasm has no files");
}

bool start_thread(void (*body)(void*), void* argument) {
  // The thread's own variables lie at the bottom of its stack.
  void* stack = std::aligned_alloc(64, kStackBytes);
  const auto number = [](auto pointer) { return reinterpret_cast<std::uintptr_t>(pointer); };
  const bool started = stack != nullptr && js::services()
                                               .call("startThread", number(stack), kStackBytes,
                                                     number(body), number(argument))
                                               .is_true();
  if (!started) std::free(stack);
  return started;
}

extern "C" [[clang::export_name("run_thread")]] void run_thread(void (*body)(void*),
                                                                void* argument) {
  body(argument);
}

void sleep_while(std::atomic<int>& word, int value) {
  __builtin_wasm_memory_atomic_wait32(address_of(word), value, -1);
}

void wake(std::atomic<int>& word, int threads) {
  __builtin_wasm_memory_atomic_notify(address_of(word), threads);
}

Async<> wait_while(std::atomic<int>& word, int value) {
  if (word != value) co_return;
  co_await Waiting();
  // It goes on in a microtask, and not on the stack of whoever ended the wait.
  co_await js::Value();
}

void end_waits(std::atomic<int>& /*word*/) {
  for (const std::coroutine_handle<> waiter : std::exchange(Waiting::all(), {})) waiter.resume();
}

Async<> yield_to_host() {
  static Stopwatch since_last;
  if (since_last.seconds() < kSecondsBetweenYields) co_return;
  co_await js::services().call("nextTurn");
  since_last = {};
}

}  // namespace flashmoon::os
