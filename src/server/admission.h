// Bounds the sequences that run or wait.
#pragma once

#include <atomic>

#include "core/message.h"
#include "server/api_error.h"

namespace flashmoon::server {

class Admission {
 public:
  explicit Admission(std::int64_t capacity) : capacity_(capacity) {}

  /// One request's share, for as long as it lives. It starts as one sequence.
  class Places {
   public:
    explicit Places(Admission& admission) : admission_(admission) { grow_to(1); }
    Places(const Places&) = delete;
    Places& operator=(const Places&) = delete;
    ~Places() { admission_.taken_ -= count_; }

    /// Throws an ApiError if there is no room.
    void grow_to(std::int64_t count) {
      admission_.take(count - count_, count);
      count_ = count;
    }

   private:
    Admission& admission_;
    std::int64_t count_ = 0;
  };

 private:
  void take(std::int64_t more, std::int64_t in_all) {
    if (in_all > capacity_) {
      throw ApiError(400, "",
                     concat("the request has ", in_all,
                            " choices, but the server runs and queues at most ", capacity_),
                     "n");
    }
    for (std::int64_t taken = taken_; taken + more <= capacity_;) {
      if (taken_.compare_exchange_weak(taken, taken + more)) return;
    }
    throw ApiError(
        429, "queue_full",
        concat("the server is busy: it runs and queues at most ", capacity_, " replies"));
  }

  std::int64_t capacity_;
  std::atomic<std::int64_t> taken_ = 0;
};

}  // namespace flashmoon::server
