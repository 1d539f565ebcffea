// Reads K and V: in place or as a copy in f32, whether they are floats or i8, and paged or not.
#if defined(FLASHMOON_ATTENTION_CPU_KEYS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLASHMOON_ATTENTION_CPU_KEYS_INL_H
#undef FLASHMOON_ATTENTION_CPU_KEYS_INL_H
#else
#define FLASHMOON_ATTENTION_CPU_KEYS_INL_H
#endif

#include <hwy/cache_control.h>

#include "attention/cpu/kernels.h"
#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::attn::HWY_NAMESPACE {

using namespace cpu::HWY_NAMESPACE;

template <class T>
struct Matrix {
  T* data;
  int64_t pitch;

  T* row(int64_t index) const { return data + index * pitch; }
  Matrix from(int64_t index, int64_t column = 0) const { return {row(index) + column, pitch}; }
};

/// The K or V of a task's sequence and head.
class CacheHead {
 public:
  CacheHead(const HostCall& call, const Task& task, const TensorView& cache,
            const std::optional<TensorView>& scales)
      : call_(call), task_(task), cache_(cache), scales_(scales ? &*scales : nullptr) {}

  DType dtype() const { return cache_.dtype; }
  int64_t width() const { return cache_.shape[3]; }
  /// The elements from one key to the next in a run, and from one of its numbers to the next.
  int64_t pitch() const { return cache_.strides[2]; }
  int64_t step() const { return cache_.strides[3]; }
  /// The scales in a row; 0 for floats.
  int64_t blocks() const { return scales_ == nullptr ? 0 : scales_->shape[3]; }

  KeyRun first_run(Range keys) const {
    return attn::first_run(call_, cache_, task_.sequence, keys);
  }

  HWY_INLINE void for_each_run(Range keys, const auto& function) const {
    while (!keys.empty()) {
      const KeyRun run = first_run(keys);
      function(run);
      keys.begin = run.keys.end;
    }
  }

  const std::byte* start_of(const KeyRun& run) const {
    return static_cast<const std::byte*>(address_of(cache_, run.entry, task_.kv_head, run.row));
  }

  /// The first of these keys' rows, if they can all be read where they are as floats. Else null.
  const float* floats_of(Range keys) const {
    const KeyRun run = first_run(keys);
    const void* const first = start_of(run);
    const bool is_array = dtype() == DType::f32 && step() == 1 && run.keys.end == keys.end &&
                          std::bit_cast<std::uintptr_t>(first) % alignof(float) == 0;
    return is_array ? static_cast<const float*>(first) : nullptr;
  }

  /// One block's scale for each key of the run, and then zeros up to a whole vector.
  HWY_NOINLINE void load_scales(const KeyRun& run, int64_t block, float* to) const {
    widen(address_of(*scales_, run.entry, task_.kv_head, run.row, block), scales_->dtype,
          scales_->strides[2], run.keys.size(), to);
  }

  /// The keys' rows in f32, each with zeros up to a whole vector.
  HWY_NOINLINE void load_rows(Range keys, Matrix<float> to) const {
    const int64_t row_bytes = pitch() * size_of(dtype());
    for_each_run(keys, [&](const KeyRun& run) HWY_ATTR {
      const Matrix<float> rows = to.from(run.keys.begin - keys.begin);
      if (scales_ != nullptr) return dequantize(run, rows);
      const std::byte* const from = start_of(run);
      for (int64_t key = 0; key < run.keys.size(); ++key) {
        widen(from + key * row_bytes, dtype(), step(), width(), rows.row(key));
      }
    });
  }

 private:
  void dequantize(KeyRun run, Matrix<float> to) const {
    const int64_t block_width = width() / blocks();
    for (; !run.keys.empty(); to = to.from(kLanes)) {
      const KeyRun part = run.take(kLanes);
      const Matrix from{reinterpret_cast<const std::int8_t*>(start_of(part)), pitch()};
      for (int64_t block = 0; block < blocks(); ++block) {
        float scales[kLanes];
        load_scales(part, block, scales);
        const int64_t column = block * block_width;
        for (int64_t key = 0; key < part.keys.size(); ++key) {
          widen(from.row(key) + column * step(), step(), block_width, to.row(key) + column,
                scales[key]);
        }
      }
    }
  }

  const HostCall& call_;
  const Task& task_;
  const TensorView& cache_;
  const TensorView* scales_;
};

/// Asks for keys' rows a few at a time, ahead of their use. The processor's own prefetching starts
/// late at each page, and stops while a kernel works on the other tensor.
class Prefetcher {
 public:
  Prefetcher() = default;
  Prefetcher(const CacheHead& head, Range keys)
      : head_(&head),
        keys_(keys),
        pitch_(head.pitch() * size_of(head.dtype())),
        row_bytes_(head.width() * size_of(head.dtype())) {}

  HWY_INLINE void advance(int64_t rows) {
    if (head_ != nullptr) request(rows);
  }

 private:
  static constexpr int64_t kLineBytes = 64;

  HWY_NOINLINE void request(int64_t rows) {
    while (rows > 0 && (left_in_run_ > 0 || start_run())) {
      const int64_t count = std::min(rows, left_in_run_);
      const std::byte* row = row_;
      for (int64_t index = 0; index < count; ++index, row += pitch_) {
        HWY_UNROLL(1)
        for (int64_t at = 0; at < row_bytes_; at += kLineBytes) hwy::Prefetch(row + at);
      }
      row_ = row;
      left_in_run_ -= count;
      rows -= count;
    }
  }

  bool start_run() {
    if (keys_.empty()) return false;
    const KeyRun run = head_->first_run(keys_);
    keys_.begin = run.keys.end;
    row_ = head_->start_of(run);
    left_in_run_ = run.keys.size();
    return true;
  }

  const CacheHead* head_ = nullptr;
  Range keys_;
  int64_t pitch_ = 0;
  int64_t row_bytes_ = 0;
  const std::byte* row_ = nullptr;
  int64_t left_in_run_ = 0;
};

}  // namespace flashmoon::attn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
