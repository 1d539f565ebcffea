// Attention for many rows. Each SIMD lane holds one query, so everything is stored transposed, in
// panels of kWidth queries:
//
//   scores [keys][kWidth] = K [keys][D]    · queries [D][kWidth]
//   out    [DV][kWidth]  += Vᵀ [DV][keys]  · weights [keys][kWidth]
//
// One microkernel does both products, and softmax runs down the columns with no horizontal step.
// A block of K and V is prepared once and then serves every panel of the task from cache. A few
// rows left over would cost a whole panel, so they go through the block as in decode-inl.h.
//
// This file walks the blocks and panels, and applies the options. The arithmetic is that of a
// `Products` class: in f32 in prefill.cpp, and on matrix units in matrix_prefill.cpp.
#if defined(FLASHMOON_ATTENTION_CPU_PREFILL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLASHMOON_ATTENTION_CPU_PREFILL_INL_H
#undef FLASHMOON_ATTENTION_CPU_PREFILL_INL_H
#else
#define FLASHMOON_ATTENTION_CPU_PREFILL_INL_H
#endif

#include "attention/cpu/decode-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::attn::HWY_NAMESPACE {

/// The running state of up to kWidth rows.
struct Panel {
  Range rows;
  float* queries;  // [Sizes::query][kWidth]
  float* out;      // [Sizes::out][kWidth]
  float* max;      // [kWidth]
  float* sum;      // [kWidth]
};

/// What a `Products` class needs.
struct Sizes {
  int64_t block_keys;
  /// Floats for one row's query and its output. Transposes move whole groups of four.
  int64_t query;
  int64_t out;
  /// Floats for its own use.
  int64_t memory;
};

template <class Products>
class Prefill {
 public:
  Prefill(const HostCall& call, const Task& task)
      : call_(call),
        task_(task),
        sizes_(Products::sizes(call)),
        row_pitch_(cpu::padded_pitch(std::max({sizes_.query, sizes_.out, sizes_.block_keys}))),
        panel_rows_{task.rows.begin, task.rows.end - leftover_rows(task.rows.size())},
        panel_count_(ceil_div(panel_rows_.size(), kWidth)),
        products_(call, task, sizes_, allocate()) {}

  void run() {
    std::optional<Decode> leftover;
    if (const Range rest{panel_rows_.end, task_.rows.end}; !rest.empty()) {
      leftover.emplace(call_, task_, rest, cpu::helper_scratch(1)[0]);
    }
    for (int64_t index = 0; index < panel_count_; ++index) start(panel(index));
    for (int64_t first = task_.keys.begin; first < task_.keys.end; first += sizes_.block_keys) {
      const Range all = Range{first, first + sizes_.block_keys} & task_.keys;
      if (const Range block = task_.sight_of(call_, panel_rows_, all).keys; !block.empty()) {
        products_.load_block(block);
        for (int64_t index = 0; index < panel_count_; ++index) attend(panel(index), block);
      }
      if (leftover) leftover->attend(all);
    }
    for (int64_t index = 0; index < panel_count_; ++index) finish(panel(index));
    if (leftover) leftover->finish();
  }

 private:
  static constexpr int64_t kWidth = Products::kWidth;

  static int64_t leftover_rows(int64_t rows) {
    return rows % kWidth <= Products::kMostLeftoverRows ? rows % kWidth : 0;
  }

  int64_t panel_floats() const { return (sizes_.query + sizes_.out + 2) * kWidth; }

  /// Returns the products' share.
  float* allocate() {
    float* memory = nullptr;
    std::tie(panels_, scores_, biases_, rows_, memory) = std::tuple_cat(
        cpu::task_scratch().arrays(panel_count_ * panel_floats(), sizes_.block_keys * kWidth,
                                   sizes_.block_keys * kWidth, kWidth * row_pitch_, sizes_.memory));
    return memory;
  }

  Panel panel(int64_t index) const {
    const int64_t first = panel_rows_.begin + index * kWidth;
    float* queries = panels_ + index * panel_floats();
    float* out = queries + sizes_.query * kWidth;
    float* max = out + sizes_.out * kWidth;
    return {Range{first, first + kWidth} & panel_rows_, queries, out, max, max + kWidth};
  }

  /// Lanes past a short panel's end repeat its last row.
  static int64_t row_of(const Panel& panel, int64_t lane) {
    return std::min(panel.rows.begin + lane, panel.rows.end - 1);
  }

  void start(const Panel& panel) {
    for (int64_t lane = 0; lane < kWidth; ++lane) {
      products_.load_row(row_of(panel, lane), rows_ + lane * row_pitch_);
    }
    transpose(rows_, row_pitch_, kWidth, sizes_.query, panel.queries, kWidth);
    std::fill_n(panel.out, sizes_.out * kWidth, 0.0F);
    std::fill_n(panel.max, kWidth, kLowest);
    std::fill_n(panel.sum, kWidth, 0.0F);
  }

  void attend(const Panel& panel, Range block) {
    auto [keys, plain] = task_.sight_of(call_, panel.rows, block);
    if (keys.empty()) return;
    const int64_t skipped = round_down(keys.begin - block.begin, Products::kKeyStep);
    keys.begin = block.begin + skipped;

    products_.score(panel, skipped, keys.size(), scores_);
    if (call_.softcap) apply_softcap(*call_.softcap, keys.size() * kWidth, scores_);
    if (call_.alibi_slopes) apply_alibi(*call_.alibi_slopes, panel, keys);
    if (call_.mask) {
      if (plain.empty()) plain = {keys.end, keys.end};
      for (const Range edge : {Range{keys.begin, plain.begin}, Range{plain.end, keys.end}}) {
        apply_mask(*call_.mask, panel, edge, scores_ + (edge.begin - keys.begin) * kWidth);
      }
    }
    hide_out_of_bounds(panel, keys);
    products_.weigh(panel, skipped, keys.size(), scores_);
  }

  void apply_alibi(const TensorView& all_slopes, const Panel& panel, Range keys) {
    HWY_ALIGN float slopes[kWidth];
    HWY_ALIGN std::int32_t positions[kWidth];
    for (int64_t lane = 0; lane < kWidth; ++lane) {
      const int64_t row = row_of(panel, lane);
      slopes[lane] = slope_of(all_slopes, call_, task_, row);
      positions[lane] = static_cast<std::int32_t>(task_.sequence.position_of(row / call_.group()));
    }
    const hn::RebindToSigned<Floats> integers;
    for (int64_t key = keys.begin; key < keys.end; ++key) {
      const auto index = hn::Set(integers, static_cast<std::int32_t>(key));
      for (int64_t lane = 0; lane < kWidth; lane += kLanes) {
        apply_slopes(load(slopes + lane), hn::Sub(index, hn::Load(integers, positions + lane)),
                     scores_ + (key - keys.begin) * kWidth + lane);
      }
    }
  }

  void apply_mask(const TensorView& mask, const Panel& panel, Range keys, float* scores) {
    if (keys.empty()) return;
    for (int64_t lane = 0; lane < kWidth; ++lane) {
      const int64_t row = row_of(panel, lane);
      load_bias(mask, task_.sequence, task_.head_of(call_, row), row / call_.group(), keys,
                rows_ + lane * row_pitch_);
    }
    transpose(rows_, row_pitch_, kWidth, keys.size(), biases_, kWidth);
    apply_bias(biases_, keys.size() * kWidth, scores);
  }

  /// Touches only the keys at the causal and window edges, which some rows see and others do not.
  void hide_out_of_bounds(const Panel& panel, Range keys) {
    const Range shared = call_.keys_of_all(panel.rows, task_.sequence);
    if (shared.begin <= keys.begin && keys.end <= shared.end) return;
    HWY_ALIGN std::int32_t begins[kWidth];
    HWY_ALIGN std::int32_t ends[kWidth];
    for (int64_t lane = 0; lane < kWidth; ++lane) {
      const Range own = call_.visible_keys(row_of(panel, lane) / call_.group(), task_.sequence);
      begins[lane] = static_cast<std::int32_t>(own.begin);
      ends[lane] = static_cast<std::int32_t>(own.end);
    }
    const hn::RebindToSigned<Floats> integers;
    for (const Range edge : {Range{keys.begin, shared.begin}, Range{shared.end, keys.end}}) {
      for (int64_t key = (edge & keys).begin; key < (edge & keys).end; ++key) {
        const auto index = hn::Set(integers, static_cast<std::int32_t>(key));
        for (int64_t lane = 0; lane < kWidth; lane += kLanes) {
          const auto visible = hn::And(hn::Ge(index, hn::Load(integers, begins + lane)),
                                       hn::Lt(index, hn::Load(integers, ends + lane)));
          float* score = scores_ + (key - keys.begin) * kWidth + lane;
          store(hn::IfThenElse(hn::RebindMask(kFloats, visible), load(score), splat(-kInfinity)),
                score);
        }
      }
    }
  }

  void finish(const Panel& panel) {
    transpose(panel.out, kWidth, call_.value_depth, kWidth, rows_, row_pitch_);
    for (int64_t lane = 0; lane < panel.rows.size(); ++lane) {
      emit_row(call_, task_, panel.rows.begin + lane, products_.true_score(panel.max[lane]),
               panel.sum[lane], rows_ + lane * row_pitch_);
    }
  }

  const HostCall& call_;
  const Task& task_;
  Sizes sizes_;
  int64_t row_pitch_;
  Range panel_rows_;
  int64_t panel_count_;
  float* panels_ = nullptr;
  float* scores_ = nullptr;  // [block_keys][kWidth]
  float* biases_ = nullptr;  // [block_keys][kWidth]
  float* rows_ = nullptr;    // [kWidth][row_pitch], on their way into or out of a panel
  Products products_;
};

}  // namespace flashmoon::attn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
