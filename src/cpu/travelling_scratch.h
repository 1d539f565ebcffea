// Working memory for work that passes from thread to thread, as an engine's steps do among a
// server's hundreds. Otherwise each of them would come to keep its own.
#pragma once

#include <atomic>
#include <memory>

namespace flashmoon::cpu {

struct ThreadMemory;

class TravellingScratch {
 public:
  TravellingScratch();
  ~TravellingScratch();

  /// While it lives, the calling thread's kernels use this memory, unless another's already do.
  class Loan {
   public:
    explicit Loan(TravellingScratch& scratch);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan();

   private:
    TravellingScratch& scratch_;
    bool is_granted_;
  };

 private:
  std::unique_ptr<ThreadMemory> memory_;
  std::atomic<bool> is_lent_ = false;
};

}  // namespace flashmoon::cpu
