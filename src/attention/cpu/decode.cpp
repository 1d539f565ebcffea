// Attention for a few rows, where reading K and V is the cost. They are read in place, in their
// stored type, with the depth in the SIMD lanes. Every row works on a few keys before the next
// are touched, so heads that share a KV head fetch it from memory once.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/cpu/decode.cpp"
#include <hwy/foreach_target.h>

#include "attention/cpu/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::attn::HWY_NAMESPACE {
namespace {

constexpr int64_t kDefaultBlockKeys = 64;

/// scores [kRows][4] = queries [kRows][width] · four keys.
template <int kRows, class T>
HWY_INLINE void score_tile(Matrix<float> queries, const std::array<const T*, 4>& keys,
                           int64_t width, Matrix<float> scores) {
  Vec dots[kRows][4];
  for (auto& row : dots) row[0] = row[1] = row[2] = row[3] = splat(0);
  for (int64_t d = 0; d < width; d += kLanes) {
    HWY_UNROLL(4)
    for (int key = 0; key < 4; ++key) {
      const Vec part = load(keys[key] + d);
      for (int row = 0; row < kRows; ++row) {
        dots[row][key] = mul_add(load(queries.row(row) + d), part, dots[row][key]);
      }
    }
  }
  for (int row = 0; row < kRows; ++row) {
    const auto& [a, b, c, d] = dots[row];
    hn::StoreU(sums_of(a, b, c, d), kQuads, scores.row(row));
  }
}

/// out [kRows][kVectors] += weights [kRows][count] · values [count][kVectors].
template <int kRows, int kVectors, class T>
HWY_INLINE void weigh_tile(Matrix<float> weights, Matrix<const T> values, int64_t count,
                           Matrix<float> out) {
  Vec sums[kRows][kVectors];
  for (auto& row : sums) {
    for (Vec& sum : row) sum = splat(0);
  }
  for (int64_t key = 0; key < count; ++key) {
    HWY_UNROLL(8)
    for (int vector = 0; vector < kVectors; ++vector) {
      const Vec part = load(values.row(key) + vector * kLanes);
      for (int row = 0; row < kRows; ++row) {
        sums[row][vector] = mul_add(splat(weights.row(row)[key]), part, sums[row][vector]);
      }
    }
  }
  for (int row = 0; row < kRows; ++row) {
    for (int vector = 0; vector < kVectors; ++vector) {
      float* total = out.row(row) + vector * kLanes;
      store(hn::Add(load(total), sums[row][vector]), total);
    }
  }
}

/// The same over `width` columns, in the widest tiles that fit eight accumulators.
template <int kRows, int kVectors = 8 / kRows, class T>
HWY_INLINE void weigh_rows(Matrix<float> weights, Matrix<const T> values, int64_t count,
                           Matrix<float> out, int64_t width, int64_t column = 0) {
  for (; column + kVectors * kLanes <= width; column += kVectors * kLanes) {
    weigh_tile<kRows, kVectors>(weights, values.from(0, column), count, out.from(0, column));
  }
  if constexpr (kVectors > 1) {
    weigh_rows<kRows, kVectors / 2>(weights, values, count, out, width, column);
  }
}

class Decode {
 public:
  Decode(const HostCall& call, const Task& task)
      : call_(call),
        task_(task),
        rows_(task.rows.size()),
        block_keys_(block_keys(call, 16, kDefaultBlockKeys)),
        depth_(round_up(call.depth, kLanes)),
        value_depth_(round_up(call.value_depth, kLanes)) {
    const auto [queries, out, scores, max, sum, biases, widened] = cpu::task_scratch().arrays(
        rows_ * depth_, rows_ * value_depth_, rows_ * block_keys_, rows_, rows_, block_keys_,
        block_keys_ * std::max(depth_, value_depth_));
    queries_ = {queries, depth_};
    out_ = {out, value_depth_};
    scores_ = {scores, block_keys_};
    max_ = max;
    sum_ = sum;
    biases_ = biases;
    widened_ = widened;
  }

  void run() {
    for (int64_t row = 0; row < rows_; ++row) {
      load_query(call_, task_, task_.rows.begin + row, queries_.row(row));
    }
    std::fill_n(out_.data, rows_ * value_depth_, 0.0F);
    std::fill_n(max_, rows_, kLowest);
    std::fill_n(sum_, rows_, 0.0F);
    for (int64_t first = task_.keys.begin; first < task_.keys.end; first += block_keys_) {
      const Range block = Range{first, first + block_keys_} & task_.keys;
      with_rows(call_.k, task_, block, widened_,
                [&](auto keys) HWY_ATTR { score(keys, block.size()); });
      for (int64_t row = 0; row < rows_; ++row) {
        adjust_scores(row, block);
        update_softmax(row, block.size());
      }
      with_rows(call_.v, task_, block, widened_,
                [&](auto values) HWY_ATTR { weigh(values, block.size()); });
    }
    for (int64_t row = 0; row < rows_; ++row) {
      emit_row(call_, task_, task_.rows.begin + row, max_[row], sum_[row], out_.row(row));
    }
  }

 private:
  template <class T>
  void score(Matrix<const T> keys, int64_t count) {
    for (int64_t first = 0; first < count; first += 4) {
      // A short last group repeats its last key: the next one may not exist.
      const auto key = [&](int64_t index) { return keys.row(std::min(first + index, count - 1)); };
      const std::array four{key(0), key(1), key(2), key(3)};
      int64_t row = 0;
      for (; row + 2 <= rows_; row += 2) {
        score_tile<2>(queries_.from(row), four, depth_, scores_.from(row, first));
      }
      if (row < rows_) score_tile<1>(queries_.from(row), four, depth_, scores_.from(row, first));
    }
  }

  /// Applies the options, and hides the lanes between the block's end and a whole vector.
  void adjust_scores(int64_t row, Range block) {
    float* scores = scores_.row(row);
    const int64_t packed_row = task_.rows.begin + row;
    if (call_.softcap) apply_softcap(*call_.softcap, block.size(), scores);
    if (call_.mask) {
      load_bias(*call_.mask, call_, task_, packed_row, block, biases_);
      apply_bias(biases_, block.size(), scores);
    }
    const Range own = call_.visible_keys(packed_row / call_.group(), task_.length);
    const auto column = [&](int64_t key) {
      return scores + (std::clamp(key, block.begin, block.end) - block.begin);
    };
    std::fill(scores, column(own.begin), -kInfinity);
    std::fill(column(own.end), scores + round_up(block.size(), kLanes), -kInfinity);
  }

  /// Turns a row's scores into weights, and rescales its output if its maximum rose.
  void update_softmax(int64_t row, int64_t count) {
    float* scores = scores_.row(row);
    Vec max = splat(max_[row]);
    for (int64_t i = 0; i < count; i += kLanes) max = hn::Max(max, load(scores + i));
    max = hn::MaxOfLanes(kFloats, max);
    if (hn::GetLane(max) != max_[row]) {
      const Vec keep = exp_nonpositive(hn::Sub(splat(max_[row]), max));
      float* out = out_.row(row);
      for (int64_t d = 0; d < value_depth_; d += kLanes)
        store(hn::Mul(load(out + d), keep), out + d);
      sum_[row] *= hn::GetLane(keep);
      max_[row] = hn::GetLane(max);
    }
    Vec sum = splat(0);
    for (int64_t i = 0; i < count; i += kLanes) {
      const Vec weight = exp_nonpositive(hn::Sub(load(scores + i), max));
      sum = hn::Add(sum, weight);
      store(weight, scores + i);
    }
    sum_[row] += hn::ReduceSum(kFloats, sum);
  }

  template <class T>
  void weigh(Matrix<const T> values, int64_t count) {
    constexpr int64_t kKeysInCache = 16;
    for (int64_t first = 0; first < count; first += kKeysInCache) {
      const int64_t keys = std::min(kKeysInCache, count - first);
      int64_t row = 0;
      for (; row + 2 <= rows_; row += 2) {
        weigh_rows<2>(scores_.from(row, first), values.from(first), keys, out_.from(row),
                      value_depth_);
      }
      if (row < rows_) {
        weigh_rows<1>(scores_.from(row, first), values.from(first), keys, out_.from(row),
                      value_depth_);
      }
    }
  }

  const HostCall& call_;
  const Task& task_;
  int64_t rows_;
  int64_t block_keys_;
  int64_t depth_;  // D and DV, in whole vectors
  int64_t value_depth_;
  Matrix<float> queries_{};
  Matrix<float> out_{};
  Matrix<float> scores_{};
  float* max_ = nullptr;
  float* sum_ = nullptr;
  float* biases_ = nullptr;
  float* widened_ = nullptr;
};

void decode(const HostCall& call, const Task& task) { Decode(call, task).run(); }

void merge(const HostCall& call, const Task& task, const Partials& partials, int64_t splits) {
  const auto [values] = cpu::task_scratch().arrays(call.value_depth);
  for (int64_t row = task.rows.begin; row < task.rows.end; ++row) {
    float max = kLowest;
    for (int64_t split = 0; split < splits; ++split) {
      max = std::max(max, partials.of(row, split)[Partials::kMax]);
    }
    float sum = 0;
    std::fill_n(values, round_up(call.value_depth, kLanes), 0.0F);
    for (int64_t split = 0; split < splits; ++split) {
      const float* partial = partials.of(row, split);
      const Vec keep = exp_nonpositive(splat(partial[Partials::kMax] - max));
      sum += hn::GetLane(keep) * partial[Partials::kSum];
      for (int64_t d = 0; d < call.value_depth; d += kLanes) {
        store(mul_add(load(partial + Partials::kValues + d), keep, load(values + d)), values + d);
      }
    }
    emit_row(call, task, row, max, sum, values);
  }
}

}  // namespace
}  // namespace flashmoon::attn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flashmoon::attn {

HWY_EXPORT(decode);
HWY_EXPORT(merge);

void attend_decode(const HostCall& call, const Task& task) {
  HWY_DYNAMIC_DISPATCH(decode)(call, task);
}

void merge_splits(const HostCall& call, const Task& task, const Partials& partials,
                  int64_t splits) {
  HWY_DYNAMIC_DISPATCH(merge)(call, task, partials, splits);
}

}  // namespace flashmoon::attn
#endif
