// The products of prefill-inl.h in f32. A block of K and V is widened, or read in place.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/cpu/prefill.cpp"
#include <hwy/foreach_target.h>

#include "attention/cpu/prefill-inl.h"
#include "cpu/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::attn::HWY_NAMESPACE {
namespace {

// A multiple of every register tile's height.
constexpr int64_t kDefaultBlockKeys = 96;
constexpr int64_t kMaxPanelsInPlace = 2;

class ExactProducts {
 public:
  static constexpr int64_t kWidth = kPanel;
  /// A panel may skip any multiple of this many of a block's keys.
  static constexpr int64_t kKeyStep = 1;
  static constexpr int64_t kMostLeftoverRows = 3 * kPanel / 8;

  static Sizes sizes(const HostCall& call) {
    const int64_t keys = block_keys(call, 16, kDefaultBlockKeys);
    return {keys, round_up(call.depth, 4), round_up(call.value_depth, 4),
            keys * (cpu::padded_pitch(call.depth) + cpu::padded_pitch(call.value_depth))};
  }

  ExactProducts(const HostCall& call, const Task& task, const Sizes& sizes, float* memory)
      : call_(call),
        task_(task),
        key_copy_(memory),
        value_copy_(memory + sizes.block_keys * cpu::padded_pitch(call.depth)) {}

  void load_row(int64_t row, float* to) const { load_query(call_, task_, row, to); }

  void load_block(Range block) {
    keys_ = rows_of({call_, task_, call_.k, call_.k_scales}, block, key_copy_);
    values_ = rows_of({call_, task_, call_.v, call_.v_scales}, block, value_copy_);
  }

  /// For `count` of the block's keys, from its `first`.
  void score(const Panel& panel, int64_t first, int64_t count, float* scores) const {
    multiply_panel({keys_.row(first), keys_.pitch, 1}, count, panel.queries, call_.depth, scores);
  }

  /// Turns their scores into weights, in place, and adds those to the panel's sums.
  void make_weights(const Panel& panel, int64_t count, float* scores) {
    update_softmax(panel, count, scores, keep_);
  }

  static void drop(const PanelDropout<kWidth>& dropout, int64_t count, float* weights) {
    for (int64_t i = 0; i < count * kWidth; i += kLanes) {
      store(hn::IfThenElseZero(dropout.is_kept(i / kWidth, i % kWidth), load(weights + i)),
            weights + i);
    }
  }

  void add_values(const Panel& panel, int64_t first, int64_t count, const float* weights) const {
    multiply_panel({values_.row(first), 1, values_.pitch}, call_.value_depth, weights, count,
                   panel.out, keep_);
  }

  /// Scores have all of the call's scale already.
  static float true_score(float score) { return score; }

 private:
  /// A copy has a pitch that suits the cache, but too few panels do not repay it.
  Matrix<const float> rows_of(const CacheHead& source, Range block, float* copy) const {
    const float* const in_place = source.floats_of(block);
    if (task_.rows.size() <= kMaxPanelsInPlace * kPanel && in_place != nullptr) {
      return {in_place, source.pitch()};
    }
    const int64_t pitch = cpu::padded_pitch(source.width());
    source.load_rows(block, {copy, pitch});
    return {copy, pitch};
  }

  /// Turns scores into weights. `keep` is what the new maxima leave of all earlier weights.
  static void update_softmax(const Panel& panel, int64_t count, float* HWY_RESTRICT scores,
                             float* keep) {
    Vec max[2] = {load(panel.max), load(panel.max + kLanes)};
    for (int64_t i = 0; i < count * kPanel; i += kPanel) {
      max[0] = hn::Max(max[0], load(scores + i));
      max[1] = hn::Max(max[1], load(scores + i + kLanes));
    }
    for (const int64_t half : {0, 1}) {
      const int64_t lane = half * kLanes;
      Vec sum = splat(0);
      HWY_UNROLL(4)
      for (int64_t i = lane; i < count * kPanel; i += kPanel) {
        const Vec weight = exp_nonpositive(hn::Sub(load(scores + i), max[half]));
        sum = hn::Add(sum, weight);
        store(weight, scores + i);
      }
      const Vec kept = exp_nonpositive(hn::Sub(load(panel.max + lane), max[half]));
      store(kept, keep + lane);
      store(mul_add(load(panel.sum + lane), kept, sum), panel.sum + lane);
      store(max[half], panel.max + lane);
    }
  }

  const HostCall& call_;
  const Task& task_;
  float* key_copy_;
  float* value_copy_;
  Matrix<const float> keys_{};
  Matrix<const float> values_{};
  float keep_[kWidth]{};
};

int64_t panel_rows() { return kPanel; }
void prefill(const HostCall& call, const Task& task) { Prefill<ExactProducts>(call, task).run(); }

}  // namespace
}  // namespace flashmoon::attn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flashmoon::attn {

HWY_EXPORT(panel_rows);
HWY_EXPORT(prefill);

int64_t prefill_panel_rows() { return HWY_DYNAMIC_DISPATCH(panel_rows)(); }

void attend_prefill(const HostCall& call, const Task& task) {
  HWY_DYNAMIC_DISPATCH(prefill)(call, task);
}

}  // namespace flashmoon::attn
#endif
