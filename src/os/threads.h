// Threads and the event loop: threads_native.cpp and wasm.cpp.
#pragma once

#include <atomic>

#include "core/async.h"

namespace flashmoon::os {

/// Runs `body(argument)` on a thread that is never joined, and may be slow to start. False if the
/// host has no thread to give.
bool start_thread(void (*body)(void*), void* argument);

/// Sleeps until a `wake`, unless the word no longer has this value. Not for a page's main thread.
void sleep_while(std::atomic<int>& word, int value);
void wake(std::atomic<int>& word, int threads);

/// As `sleep_while`, for a caller on any host: one with an event loop goes on with other work. It
/// may return early.
Async<> wait_while(std::atomic<int>& word, int value);
void end_waits(std::atomic<int>& word);

/// Now and then lets a host with an event loop hear of a cancellation.
Async<> yield_to_host();

}  // namespace flashmoon::os
