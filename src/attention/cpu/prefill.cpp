// Attention for many rows. Each SIMD lane holds one query, so everything is stored transposed, in
// panels of kPanel queries:
//
//   scores [keys][kPanel] = K [keys][D]    · queries [D][kPanel]
//   out    [DV][kPanel]  += Vᵀ [DV][keys]  · weights [keys][kPanel]
//
// One microkernel does both products, and softmax runs down the columns with no horizontal step.
// A block of K and V is widened to f32 once and then serves every panel of the task from cache.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/cpu/prefill.cpp"
#include <hwy/foreach_target.h>

#include "attention/cpu/rows-inl.h"
#include "cpu/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::attn::HWY_NAMESPACE {
namespace {

// A multiple of every register tile's height.
constexpr int64_t kDefaultBlockKeys = 96;
constexpr int64_t kMaxPanelsInPlace = 2;

/// The running state of up to kPanel rows.
struct Panel {
  Range rows;
  float* queries;  // [D][kPanel]
  float* out;      // [DV][kPanel]
  float* max;      // [kPanel]
  float* sum;      // [kPanel]
};

/// A block of K or V in f32.
struct Rows {
  const float* data;
  int64_t pitch;
};

class Prefill {
 public:
  Prefill(const HostCall& call, const Task& task)
      : call_(call),
        task_(task),
        block_keys_(call.block_cols > 0 ? round_up(std::min(call.block_cols, 1024), 16)
                                        : kDefaultBlockKeys),
        key_pitch_(cpu::padded_pitch(call.depth)),
        value_pitch_(cpu::padded_pitch(call.value_depth)),
        row_pitch_(std::max({key_pitch_, value_pitch_, block_keys_})),
        panel_count_(ceil_div(task.rows.size(), kPanel)) {
    std::tie(panels_, keys_, values_, scores_, biases_, rows_) =
        std::tuple_cat(cpu::task_scratch().arrays(
            panel_count_ * panel_floats(), block_keys_ * key_pitch_, block_keys_ * value_pitch_,
            block_keys_ * kPanel, block_keys_ * kPanel, kPanel * row_pitch_));
  }

  void run() {
    for (int64_t index = 0; index < panel_count_; ++index) start(panel(index));
    for (int64_t first = task_.keys.begin; first < task_.keys.end; first += block_keys_) {
      const Range block = Range{first, first + block_keys_} & task_.keys;
      const Rows k = rows_of(call_.k, block, keys_, key_pitch_);
      const Rows v = rows_of(call_.v, block, values_, value_pitch_);
      for (int64_t index = 0; index < panel_count_; ++index) attend(panel(index), block, k, v);
    }
    for (int64_t index = 0; index < panel_count_; ++index) finish(panel(index));
  }

 private:
  // Transposes move whole groups of four rows.
  int64_t query_floats() const { return round_up(call_.depth, 4) * kPanel; }
  int64_t out_floats() const { return round_up(call_.value_depth, 4) * kPanel; }
  int64_t panel_floats() const { return query_floats() + out_floats() + 2 * kPanel; }

  Panel panel(int64_t index) const {
    const int64_t first = task_.rows.begin + index * kPanel;
    float* queries = panels_ + index * panel_floats();
    float* out = queries + query_floats();
    float* max = out + out_floats();
    return {Range{first, first + kPanel} & task_.rows, queries, out, max, max + kPanel};
  }

  /// Lanes past a short panel's end repeat its last row.
  static int64_t row_of(const Panel& panel, int64_t lane) {
    return std::min(panel.rows.begin + lane, panel.rows.end - 1);
  }

  void start(const Panel& panel) {
    for (int64_t lane = 0; lane < kPanel; ++lane) {
      load_query(call_, task_, row_of(panel, lane), rows_ + lane * row_pitch_);
    }
    transpose(rows_, row_pitch_, kPanel, call_.depth, panel.queries, kPanel);
    std::fill_n(panel.out, out_floats(), 0.0F);
    std::fill_n(panel.max, kPanel, kLowest);
    std::fill_n(panel.sum, kPanel, 0.0F);
  }

  /// A copy has a pitch that suits the cache, but too few panels do not repay it.
  Rows rows_of(const TensorView& source, Range block, float* copy, int64_t pitch) const {
    const void* first = address_of(source, task_.batch, task_.kv_head, block.begin);
    const bool is_float_array = source.dtype == DType::f32 && source.strides[3] == 1 &&
                                std::bit_cast<std::uintptr_t>(first) % alignof(float) == 0;
    if (panel_count_ <= kMaxPanelsInPlace && is_float_array) {
      return {static_cast<const float*>(first), source.strides[2]};
    }
    load_keys(source, task_, block, copy, pitch);
    return {copy, pitch};
  }

  void attend(const Panel& panel, Range block, Rows k, Rows v) {
    const Range keys = block & call_.keys_of_any(panel.rows, task_.length);
    if (keys.empty() || (call_.mask && !load_biases(*call_.mask, panel, keys))) return;
    const int64_t skipped = keys.begin - block.begin;

    multiply_panel({k.data + skipped * k.pitch, k.pitch, 1}, keys.size(), panel.queries,
                   call_.depth, scores_);
    if (call_.softcap) apply_softcap(*call_.softcap, keys.size() * kPanel, scores_);
    if (call_.mask) apply_bias(biases_, keys.size() * kPanel, scores_);
    hide_out_of_bounds(panel, keys);

    HWY_ALIGN float keep[kPanel];
    update_softmax(panel, keys.size(), keep);
    multiply_panel({v.data + skipped * v.pitch, 1, v.pitch}, call_.value_depth, scores_,
                   keys.size(), panel.out, keep);
  }

  /// False if the mask hides all of these keys from the whole panel.
  bool load_biases(const TensorView& mask, const Panel& panel, Range keys) {
    for (int64_t lane = 0; lane < kPanel; ++lane) {
      load_bias(mask, call_, task_, row_of(panel, lane), keys, rows_ + lane * row_pitch_);
    }
    transpose(rows_, row_pitch_, kPanel, keys.size(), biases_, kPanel);
    for (int64_t i = 0; i < keys.size() * kPanel; i += kLanes) {
      if (!hn::AllTrue(kFloats, hn::Eq(load(biases_ + i), splat(-kInfinity)))) return true;
    }
    return false;
  }

  /// Touches only the keys at the causal and window edges, which some rows see and others do not.
  void hide_out_of_bounds(const Panel& panel, Range keys) {
    const Range shared = call_.keys_of_all(panel.rows, task_.length);
    if (shared.begin <= keys.begin && keys.end <= shared.end) return;
    HWY_ALIGN std::int32_t begins[kPanel];
    HWY_ALIGN std::int32_t ends[kPanel];
    for (int64_t lane = 0; lane < kPanel; ++lane) {
      const Range own = call_.visible_keys(row_of(panel, lane) / call_.group(), task_.length);
      begins[lane] = static_cast<std::int32_t>(own.begin);
      ends[lane] = static_cast<std::int32_t>(own.end);
    }
    const hn::RebindToSigned<Floats> integers;
    for (const Range edge : {Range{keys.begin, shared.begin}, Range{shared.end, keys.end}}) {
      for (int64_t key = (edge & keys).begin; key < (edge & keys).end; ++key) {
        const auto index = hn::Set(integers, static_cast<std::int32_t>(key));
        for (const int64_t lane : {int64_t{0}, kLanes}) {
          const auto visible = hn::And(hn::Ge(index, hn::Load(integers, begins + lane)),
                                       hn::Lt(index, hn::Load(integers, ends + lane)));
          float* score = scores_ + (key - keys.begin) * kPanel + lane;
          store(hn::IfThenElse(hn::RebindMask(kFloats, visible), load(score), splat(-kInfinity)),
                score);
        }
      }
    }
  }

  /// Turns scores into weights. `keep` is what the new maxima leave of all earlier weights.
  void update_softmax(const Panel& panel, int64_t count, float* keep) {
    float* HWY_RESTRICT scores = scores_;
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

  void finish(const Panel& panel) {
    transpose(panel.out, kPanel, call_.value_depth, kPanel, rows_, row_pitch_);
    for (int64_t lane = 0; lane < panel.rows.size(); ++lane) {
      emit_row(call_, task_, panel.rows.begin + lane, panel.max[lane], panel.sum[lane],
               rows_ + lane * row_pitch_);
    }
  }

  const HostCall& call_;
  const Task& task_;
  int64_t block_keys_;
  int64_t key_pitch_;
  int64_t value_pitch_;
  int64_t row_pitch_;
  int64_t panel_count_;
  float* panels_ = nullptr;
  float* keys_ = nullptr;    // [block_keys][key_pitch]
  float* values_ = nullptr;  // [block_keys][value_pitch]
  float* scores_ = nullptr;  // [block_keys][kPanel]
  float* biases_ = nullptr;  // [block_keys][kPanel]
  float* rows_ = nullptr;    // [kPanel][row_pitch], on their way into or out of a panel
};

int64_t panel_rows() { return kPanel; }
void prefill(const HostCall& call, const Task& task) { Prefill(call, task).run(); }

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
