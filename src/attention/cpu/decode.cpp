// The kernel of decode-inl.h.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/cpu/decode.cpp"
#include <hwy/foreach_target.h>

#include "attention/cpu/decode-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::attn::HWY_NAMESPACE {
namespace {

constexpr int64_t kDefaultBlockKeys = 128;
// Heads that go through the keys together take turns sooner.
constexpr int64_t kKeysInTurn = 32;
// The rows of V that stay in the nearest cache while every query weighs them.
constexpr int64_t kKeysInCache = 16;
// The same for i8, and the weights that share a factor.
constexpr int64_t kLevelKeys = 32;

template <class T>
constexpr bool kMayTakeTiles = cpu::kMayHaveMatrixUnits && std::is_same_v<T, hwy::bfloat16_t>;

/// Rows that are in a cache already, and lie in one stream, come faster without.
bool is_worth_prefetching(const HostCall& call, const Sequence& sequence) {
  const double cached_bytes =
      call.page_table || call.k.strides[2] != call.depth ? 2 << 20 : 16 << 20;
  const auto row_bytes =
      static_cast<double>((call.depth + call.value_depth) * size_of(call.k.dtype));
  return row_bytes * static_cast<double>(call.batch * call.kv_heads) *
             static_cast<double>(sequence.keys) >
         cached_bytes;
}

/// With fewer rows, the vectors keep up with the cache, or with memory.
[[maybe_unused]] bool is_worth_tiles(const HostCall& call, const Task& task) {
  return task.rows.size() >= (is_worth_prefetching(call, task.sequence) ? 6 : 3) &&
         MatrixDecode::suits(call);
}

/// Calls `tile(four keys, first)` for each group of keys. Out of line, its loop has the registers.
template <class T>
HWY_NOINLINE void score_keys(Matrix<const T> keys, int64_t count, Prefetcher* ahead,
                             const auto tile) {
  for (int64_t first = 0; first < count; first += 4) {
    if (ahead != nullptr) ahead->advance(4);
    // A short last group repeats its last key: the next one may not exist.
    const auto key = [&](int64_t index) { return keys.row(std::min(first + index, count - 1)); };
    tile(std::array{key(0), key(1), key(2), key(3)}, first);
  }
}

}  // namespace

Decode::Side::Side(const CacheHead& head, Precision precision)
    : head(head),
      is_in_place(head.step() == 1 && head.width() >= kLanes),
      takes_levels(is_in_place && precision != Precision::exact && head.blocks() == 1 &&
                   head.width() % kLevelLanes == 0 && head.width() <= kMostLevelProducts * kLanes),
      width(round_up(head.width(), kLanes)),
      last_column((is_in_place ? head.width() : width) - kLanes) {}

Decode::Decode(const HostCall& call, const Task& task, Range rows, cpu::Scratch& scratch,
               bool on_tiles)
    : call_(call),
      task_(task),
      rows_(rows),
      block_keys_(block_keys(call, 16, kDefaultBlockKeys)),
      keys_({call, task, call.k, call.k_scales}, call.precision),
      values_({call, task, call.v, call.v_scales}, call.precision),
      prefetches_(is_worth_prefetching(call, task.sequence)) {
  // A run that starts anywhere in a block may write a vector past the block's end.
  const int64_t count = rows.size();
  scores_.pitch = block_keys_ + kLanes;
  queries_.pitch = keys_.width;
  out_.pitch = values_.width;
  const auto copy_floats = [&](const Side& side) {
    return side.is_in_place ? 0 : block_keys_ * side.width;
  };
  float* levels = nullptr;
  float* for_tiles = nullptr;
  std::tie(queries_.data, out_.data, scores_.data, max_, sum_, biases_, scales_, scaled_, widened_,
           levels, query_levels_.factors, weight_levels_.factors, for_tiles) =
      std::tuple_cat(scratch.arrays(
          count * keys_.width, count * values_.width, round_up(count, 4) * scores_.pitch, count,
          count, block_keys_, std::max<int64_t>(keys_.head.blocks(), 1) * block_keys_,
          count * kLevelKeys, std::max(copy_floats(keys_), copy_floats(values_)),
          count * (kLevelKeys + keys_.width) / 2, count, count,
          on_tiles ? MatrixDecode::floats(call, count, block_keys_) : 0));
  if constexpr (cpu::kMayHaveMatrixUnits) {
    if (on_tiles) tiles_.emplace(call, task, rows, block_keys_, for_tiles);
  }
  weight_levels_.levels = {reinterpret_cast<std::int16_t*>(levels), kLevelKeys};
  query_levels_.levels = {weight_levels_.levels.row(count), keys_.width};
  for (int64_t row = 0; row < count; ++row) start_query(row);
  std::fill_n(out_.data, count * values_.width, 0.0F);
  std::fill_n(max_, count, kLowest);
  std::fill_n(sum_, count, 0.0F);
}

/// Its last vector lies like that of a key, with zeros where that overlaps the one before.
void Decode::start_query(int64_t row) {
  float* const query = queries_.row(row);
  load_query(call_, task_, rows_.begin + row, query);
  if (const int64_t last = keys_.width - kLanes; last > keys_.last_column) {
    const auto repeated = hn::FirstN(kFloats, last - keys_.last_column);
    store(hn::IfThenZeroElse(repeated, load(query + keys_.last_column)), query + last);
  }
  if (!keys_.takes_levels) return;
  query_levels_.factors[row] = round_to_levels(query, keys_.width, query_levels_.levels.row(row));
}

/// Calls `function(matrix, run)` for each run of the keys, or once for a copy of them all.
template <class Function>
HWY_INLINE void Decode::for_each_part(const Side& side, Range keys, const Function& function) {
  if (!side.is_in_place) side.head.load_rows(keys, {widened_, side.width});
  while (!keys.empty()) {
    const KeyRun run = side.is_in_place ? side.head.first_run(keys) : KeyRun{keys};
    const void* const start =
        side.is_in_place ? side.head.start_of(run) : static_cast<void*>(widened_);
    const DType dtype = side.is_in_place ? side.head.dtype() : DType::f32;
    const auto pass = [&]<class T>(T* data) HWY_ATTR {
      function(Matrix<T>{data, side.is_in_place ? side.head.pitch() : side.width}, run);
    };
    dtype == DType::i8 ? pass(static_cast<const std::int8_t*>(start))
                       : with_type(start, dtype, pass);
    keys.begin = run.keys.end;
  }
}

HWY_INLINE int64_t Decode::take_tiles(KeyRun& run) {
  const int64_t count = run.take(round_down(run.keys.size(), cpu::kTileSide)).keys.size();
  ahead_.advance(count);
  return count;
}

/// One scale for a whole row of an i8 K can wait for the score.
template <class T>
HWY_INLINE void Decode::score(Matrix<const T> keys, KeyRun run, Matrix<float> scores) {
  if constexpr (kMayTakeTiles<T>) {
    if (const int64_t count = tiles_ ? take_tiles(run) : 0) {
      tiles_->score(keys, count, scores);
      if (run.keys.empty()) return;
      keys = keys.from(count);
      scores = scores.from(0, count);
    }
  }
  constexpr bool kHasScales = std::is_same_v<T, std::int8_t>;
  const int64_t count = run.keys.size();
  const int64_t blocks = kHasScales ? keys_.head.blocks() : 0;
  for (int64_t block = 0; block < blocks; ++block) {
    keys_.head.load_scales(run, block, scales_ + block * block_keys_);
  }
  const KeyColumns columns{keys_.width, keys_.last_column,
                           keys_.width / std::max<int64_t>(blocks, 1)};
  const Matrix<float> scales{scales_, block_keys_};
  for_each_tile(rows_.size(), [&](auto size, int64_t row) HWY_ATTR {
    constexpr int kRows = decltype(size)::value;
    Prefetcher* const ahead = prefetches_ && row == 0 ? &ahead_ : nullptr;
    const Matrix<float> out = scores.from(row);
    const auto in_floats = [&](auto is_scaled) HWY_ATTR {
      score_keys(keys, count, ahead,
                 [=, queries = queries_.from(row)](const auto& four, int64_t first) HWY_ATTR {
                   score_tile<kRows, decltype(is_scaled)::value>(
                       queries, four, columns, scales.from(0, first), out.from(0, first));
                 });
    };
    if constexpr (kHasScales) {
      if (blocks > 1) return in_floats(std::true_type());
      if (keys_.takes_levels) {
        return score_keys(
            keys, count, ahead,
            [=, queries = query_levels_.from(row)](const auto& four, int64_t first) HWY_ATTR {
              score_level_tile<kRows>(queries, four, columns.width, out.from(0, first));
            });
      }
    }
    in_floats(std::false_type());
  });
  if (blocks == 1) scale_rows(scores, count, scores);
}

HWY_INLINE void Decode::scale_rows(Matrix<float> from, int64_t count, Matrix<float> to) const {
  for (int64_t row = 0; row < rows_.size(); ++row) {
    for (int64_t i = 0; i < count; i += kLanes) {
      const Vec product = hn::Mul(load(from.row(row) + i), load(scales_ + i));
      store(hn::IfThenElseZero(hn::FirstN(kFloats, count - i), product), to.row(row) + i);
    }
  }
}

/// Applies the options, and hides the lanes between the last key and a whole vector.
HWY_INLINE void Decode::adjust_scores(int64_t row, Range keys, bool is_biased) {
  float* scores = scores_.row(row);
  const int64_t packed_row = rows_.begin + row;
  const int64_t query = packed_row / call_.group();
  if (call_.softcap) apply_softcap(*call_.softcap, keys.size(), scores);
  if (call_.alibi_slopes) {
    const Vec slope = splat(slope_of(*call_.alibi_slopes, call_, task_, packed_row));
    const int64_t distance = keys.begin - task_.sequence.position_of(query);
    for (int64_t i = 0; i < keys.size(); i += kLanes) {
      apply_slopes(slope, hn::Iota(hn::RebindToSigned<Floats>(), distance + i), scores + i);
    }
  }
  if (call_.mask && is_biased) {
    load_bias(*call_.mask, task_.sequence, task_.head_of(call_, packed_row), query, keys, biases_);
    apply_bias(biases_, keys.size(), scores);
  }
  const Range own = call_.visible_keys(query, task_.sequence);
  const auto column = [&](int64_t key) {
    return scores + (std::clamp(key, keys.begin, keys.end) - keys.begin);
  };
  std::fill(scores, column(own.begin), -kInfinity);
  std::fill(column(own.end), scores + round_up(keys.size(), kLanes), -kInfinity);
}

/// Turns a row's scores into weights, and rescales its output if its maximum rose.
HWY_INLINE void Decode::update_softmax(int64_t row, int64_t count) {
  float* scores = scores_.row(row);
  Vec max = splat(max_[row]);
  for (int64_t i = 0; i < count; i += kLanes) max = hn::Max(max, load(scores + i));
  max = hn::MaxOfLanes(kFloats, max);
  if (hn::GetLane(max) != max_[row]) {
    const Vec keep = exp_nonpositive(hn::Sub(splat(max_[row]), max));
    float* out = out_.row(row);
    for (int64_t d = 0; d < values_.width; d += kLanes)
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

HWY_NOINLINE void Decode::weigh_levels(Matrix<const std::int8_t> values, KeyRun run,
                                       Matrix<float> weights) {
  const int64_t rows_ahead = ceil_div(kLevelKeys * kLevelLanes, values_.width);
  const Matrix<float> scaled{scaled_, kLevelKeys};
  while (!run.keys.empty()) {
    const KeyRun part = run.take(kLevelKeys);
    const int64_t count = part.keys.size();
    values_.head.load_scales(part, 0, scales_);
    scale_rows(weights, count, scaled);
    for (int64_t row = 0; row < rows_.size(); ++row) {
      weight_levels_.factors[row] =
          round_to_levels(scaled.row(row), count, weight_levels_.levels.row(row));
    }
    for (int64_t column = 0; column < values_.width; column += kLevelLanes) {
      ahead_.advance(rows_ahead);
      for_each_tile(rows_.size(), [&](auto size, int64_t row) HWY_ATTR {
        weigh_level_tile<size>(weight_levels_.from(row), values.from(0, column), count,
                               out_.from(row, column));
      });
    }
    values = values.from(count);
    weights = weights.from(0, count);
  }
}

/// The scales of an i8 V go into the weights, one block of columns at a time.
template <class T>
HWY_NOINLINE void Decode::weigh(Matrix<const T> values, KeyRun run, Matrix<float> weights) {
  if constexpr (kMayTakeTiles<T>) {
    if (const int64_t count = tiles_ ? take_tiles(run) : 0) {
      tiles_->weigh(values, count, weights, out_);
      if (run.keys.empty()) return;
      values = values.from(count);
      weights = weights.from(0, count);
    }
  }
  constexpr bool kIsScaled = std::is_same_v<T, std::int8_t>;
  if constexpr (kIsScaled) {
    if (values_.takes_levels) return weigh_levels(values, run, weights);
  }
  const int64_t blocks = kIsScaled ? values_.head.blocks() : 1;
  const int64_t block_width = values_.width / blocks;
  // All at once, the requests would wait for each other.
  const int64_t all_vectors = rows_.size() * values_.width / kLanes;
  const auto share = static_cast<float>(kKeysInCache) / static_cast<float>(all_vectors);
  const auto prefetch = [&](int vectors) HWY_ATTR {
    ahead_.advance(static_cast<int64_t>(share * static_cast<float>(vectors) + 0.99F));
  };
  while (!run.keys.empty()) {
    const KeyRun part = run.take(kKeysInCache);
    const int64_t count = part.keys.size();
    for (int64_t block = 0; block < blocks; ++block) {
      Matrix<float> used = weights;
      if constexpr (kIsScaled) {
        used = {scaled_, kKeysInCache};
        values_.head.load_scales(part, block, scales_);
        scale_rows(weights, count, used);
      }
      for_each_tile(rows_.size(), [&](auto size, int64_t row) HWY_ATTR {
        weigh_rows<size>(used.from(row), values, count, values_.last_column, out_.from(row),
                         {block * block_width, (block + 1) * block_width}, prefetch);
      });
    }
    values = values.from(count);
    weights = weights.from(0, count);
  }
}

void Decode::attend(Range keys) {
  for (int64_t first = keys.begin; first < keys.end; first += block_keys_) {
    const Range all = Range{first, first + block_keys_} & keys;
    const MaskSummary::Sight sight =
        task_.mask != nullptr ? task_.sight_of(call_, rows_, all) : MaskSummary::Sight{all, all};
    const Range block = sight.keys;
    if (block.empty()) continue;
    const auto scores_of = [&](const KeyRun& run) {
      return scores_.from(0, run.keys.begin - block.begin);
    };

    if (prefetches_) ahead_ = {values_.head, block};
    for_each_part(keys_, block,
                  [&](auto rows, const KeyRun& run) HWY_ATTR { score(rows, run, scores_of(run)); });
    for (int64_t row = 0; row < rows_.size(); ++row) {
      adjust_scores(row, block, sight.is_biased());
      update_softmax(row, block.size());
    }
    if (prefetches_) ahead_ = {keys_.head, Range{block.end, block.end + block_keys_} & task_.keys};
    for_each_part(values_, block,
                  [&](auto rows, const KeyRun& run) HWY_ATTR { weigh(rows, run, scores_of(run)); });
  }
}

void Decode::finish() {
  for (int64_t row = 0; row < rows_.size(); ++row) {
    float* const out = out_.row(row);
    store(load(out + values_.width - kLanes), out + values_.last_column);
    emit_row(call_, task_, rows_.begin + row, max_[row], sum_[row], out);
  }
}

namespace {

void decode(const HostCall& call, const Task& task) {
  const std::span<cpu::Scratch> memory = cpu::helper_scratch(task.kv_heads);
  std::optional<cpu::UnitsInUse> units;
  if constexpr (cpu::kMayHaveMatrixUnits) {
    if (is_worth_tiles(call, task)) units.emplace(*cpu::matrix_units());
  }
  if (task.kv_heads == 1) {
    Decode head(call, task, task.rows, memory[0], units.has_value());
    head.attend(task.keys);
    return head.finish();
  }
  std::vector<Task> tasks;
  std::vector<Decode> heads;
  tasks.reserve(task.kv_heads);
  heads.reserve(task.kv_heads);
  for (int64_t head = 0; head < task.kv_heads; ++head) {
    heads.emplace_back(call, tasks.emplace_back(task.of_head(head)), task.rows, memory[head],
                       units.has_value());
  }
  for (int64_t first = task.keys.begin; first < task.keys.end; first += kKeysInTurn) {
    for (Decode& head : heads) head.attend(Range{first, first + kKeysInTurn} & task.keys);
  }
  for (Decode& head : heads) head.finish();
}

}  // namespace
}  // namespace flashmoon::attn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flashmoon::attn {

HWY_EXPORT(decode);

void attend_decode(const HostCall& call, const Task& task) {
  HWY_DYNAMIC_DISPATCH(decode)(call, task);
}

}  // namespace flashmoon::attn
#endif
