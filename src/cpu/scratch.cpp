#include "cpu/scratch.h"

#ifdef __MINGW32__
#include <cxxabi.h>
#endif

namespace flashmoon::cpu {
namespace {

struct ThreadMemory {
  Scratch task;
  Scratch helper;
  Scratch call;
};

ThreadMemory& thread_memory() {
#ifdef __MINGW32__
  // MinGW may free a thread's variables before it runs their destructors.
  thread_local ThreadMemory& memory = *[] {
    auto* const made = new ThreadMemory;
    abi::__cxa_thread_atexit([](void* old) { delete static_cast<ThreadMemory*>(old); }, made,
                             nullptr);
    return made;
  }();
#else
  thread_local ThreadMemory memory;
#endif
  return memory;
}

}  // namespace

Scratch& task_scratch() { return thread_memory().task; }

Scratch& helper_scratch() { return thread_memory().helper; }

Scratch& call_scratch() { return thread_memory().call; }

}  // namespace flashmoon::cpu
