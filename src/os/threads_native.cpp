#include <system_error>
#include <thread>

#include "os/threads.h"

namespace flashmoon::os {

bool start_thread(void (*body)(void*), void* argument) {
  try {
    std::thread(body, argument).detach();
    return true;
  } catch (const std::system_error&) {
    return false;
  }
}

void sleep_while(std::atomic<int>& word, int value) { word.wait(value); }

void wake(std::atomic<int>& word, int threads) {
  for (int woken = 0; woken < threads; ++woken) word.notify_one();
}

Async<> wait_while(std::atomic<int>& word, int value) { co_return word.wait(value); }

void end_waits(std::atomic<int>& word) { word.notify_all(); }

Async<> yield_to_host() { co_return; }

}  // namespace flashmoon::os
