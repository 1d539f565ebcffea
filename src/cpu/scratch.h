// Working memory that a thread keeps between calls, so that a warm kernel allocates nothing.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>

#include "core/arithmetic.h"
#include "flashmoon/tensor.h"

namespace flashmoon::cpu {

inline constexpr int64_t kLineFloats = 16;

/// A row pitch of an odd number of cache lines, so that a column spreads over all cache sets.
constexpr int64_t padded_pitch(int64_t floats) {
  return (ceil_div(floats, kLineFloats) | 1) * kLineFloats;
}

class Scratch {
 public:
  /// Arrays of the given numbers of floats, each on whole cache lines, with arbitrary contents.
  /// They last until the next call.
  template <class... Counts>
  std::array<float*, sizeof...(Counts)> arrays(Counts... counts) {
    const int64_t total = (round_up(counts, kLineFloats) + ...);
    if (!memory_ || memory_->shape()[0] < total) {
      memory_.reset();
      memory_.emplace(DType::f32, Shape{total});
    }
    float* next = memory_->values<float>().data();
    const auto take = [&](int64_t count) {
      return std::exchange(next, next + round_up(count, kLineFloats));
    };
    return {take(counts)...};
  }

 private:
  std::optional<Tensor> memory_;
};

/// The calling thread's memory for the task that it is running.
Scratch& task_scratch();

/// The same for this many more kernels, which a task runs side by side.
std::span<Scratch> helper_scratch(int64_t count);

/// The calling thread's memory for what the tasks of its call share.
Scratch& call_scratch();

}  // namespace flashmoon::cpu
