#include "cpu/scratch.h"

#include <utility>
#include <vector>

#include "cpu/travelling_scratch.h"

#ifdef __MINGW32__
#include <cxxabi.h>
#endif

namespace flashmoon::cpu {

struct ThreadMemory {
  Scratch task;
  std::vector<Scratch> helpers;
  Scratch call;
};

namespace {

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

std::span<Scratch> helper_scratch(int64_t count) {
  std::vector<Scratch>& helpers = thread_memory().helpers;
  if (std::ssize(helpers) < count) helpers.resize(count);
  return helpers;
}

Scratch& call_scratch() { return thread_memory().call; }

TravellingScratch::TravellingScratch() : memory_(std::make_unique<ThreadMemory>()) {}
TravellingScratch::~TravellingScratch() = default;

TravellingScratch::Loan::Loan(TravellingScratch& scratch)
    : scratch_(scratch), is_granted_(!scratch.is_lent_.exchange(true)) {
  if (is_granted_) std::swap(thread_memory(), *scratch_.memory_);
}

TravellingScratch::Loan::~Loan() {
  if (!is_granted_) return;
  std::swap(thread_memory(), *scratch_.memory_);
  scratch_.is_lent_ = false;
}

}  // namespace flashmoon::cpu
