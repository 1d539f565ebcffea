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
#include "attention/cpu/dropout-inl.h"
#include "attention/cpu/panel_scores-inl.h"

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
        panel_rows_{task.rows.begin,
                    task.rows.end - (call.dropout ? 0 : leftover_rows(task.rows.size()))},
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

  void start(const Panel& panel) {
    for (int64_t lane = 0; lane < kWidth; ++lane) {
      products_.load_row(row_in(panel.rows, lane), rows_ + lane * row_pitch_);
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
    PanelScores<kWidth>(call_, task_, {rows_, row_pitch_}, biases_)
        .adjust(panel.rows, {keys, plain}, scores_);
    products_.make_weights(panel, keys.size(), scores_);
    if (call_.dropout) Products::drop({call_, task_, panel.rows, keys.begin}, keys.size(), scores_);
    products_.add_values(panel, skipped, keys.size(), scores_);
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
