// Applies ALiBi, the mask and the bounds to a panel's scores, [keys][kWidth], which have a packed
// row in each SIMD lane.
#if defined(FLASHMOON_ATTENTION_CPU_PANEL_SCORES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLASHMOON_ATTENTION_CPU_PANEL_SCORES_INL_H
#undef FLASHMOON_ATTENTION_CPU_PANEL_SCORES_INL_H
#else
#define FLASHMOON_ATTENTION_CPU_PANEL_SCORES_INL_H
#endif

#include "attention/cpu/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::attn::HWY_NAMESPACE {

/// Lanes past a short panel's end repeat its last row.
inline int64_t row_in(Range rows, int64_t lane) {
  return std::min(rows.begin + lane, rows.end - 1);
}

template <int64_t kWidth>
class PanelScores {
 public:
  /// A mask passes through `staging` [kWidth][keys], and then `biases` [keys][kWidth].
  PanelScores(const HostCall& call, const Task& task, Matrix<float> staging, float* biases)
      : call_(call), task_(task), staging_(staging), biases_(biases) {}

  void adjust(Range rows, MaskSummary::Sight sight, float* scores) const {
    auto [keys, plain] = sight;
    if (call_.alibi_slopes) apply_alibi(*call_.alibi_slopes, rows, keys, scores);
    if (call_.mask) {
      if (plain.empty()) plain = {keys.end, keys.end};
      for (const Range edge : {Range{keys.begin, plain.begin}, Range{plain.end, keys.end}}) {
        apply_mask(*call_.mask, rows, edge, scores + (edge.begin - keys.begin) * kWidth);
      }
    }
    hide_out_of_bounds(rows, keys, scores);
  }

 private:
  void apply_alibi(const TensorView& all_slopes, Range rows, Range keys, float* scores) const {
    HWY_ALIGN float slopes[kWidth];
    HWY_ALIGN std::int32_t positions[kWidth];
    for (int64_t lane = 0; lane < kWidth; ++lane) {
      const int64_t row = row_in(rows, lane);
      slopes[lane] = slope_of(all_slopes, call_, task_, row);
      positions[lane] = static_cast<std::int32_t>(task_.sequence.position_of(row / call_.group()));
    }
    const hn::RebindToSigned<Floats> integers;
    for (int64_t key = keys.begin; key < keys.end; ++key) {
      const auto index = hn::Set(integers, static_cast<std::int32_t>(key));
      for (int64_t lane = 0; lane < kWidth; lane += kLanes) {
        apply_slopes(load(slopes + lane), hn::Sub(index, hn::Load(integers, positions + lane)),
                     scores + (key - keys.begin) * kWidth + lane);
      }
    }
  }

  void apply_mask(const TensorView& mask, Range rows, Range keys, float* scores) const {
    if (keys.empty()) return;
    for (int64_t lane = 0; lane < kWidth; ++lane) {
      const int64_t row = row_in(rows, lane);
      load_bias(mask, task_.sequence, task_.head_of(call_, row), row / call_.group(), keys,
                staging_.row(lane));
    }
    transpose(staging_.data, staging_.pitch, kWidth, keys.size(), biases_, kWidth);
    apply_bias(biases_, keys.size() * kWidth, scores);
  }

  /// Touches only the keys at the causal and window edges, which some rows see and others do not.
  void hide_out_of_bounds(Range rows, Range keys, float* scores) const {
    const Range shared = call_.keys_of_all(rows, task_.sequence);
    if (shared.begin <= keys.begin && keys.end <= shared.end) return;
    HWY_ALIGN std::int32_t begins[kWidth];
    HWY_ALIGN std::int32_t ends[kWidth];
    for (int64_t lane = 0; lane < kWidth; ++lane) {
      const Range own = call_.visible_keys(row_in(rows, lane) / call_.group(), task_.sequence);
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
          float* score = scores + (key - keys.begin) * kWidth + lane;
          store(hn::IfThenElse(hn::RebindMask(kFloats, visible), load(score), splat(-kInfinity)),
                score);
        }
      }
    }
  }

  const HostCall& call_;
  const Task& task_;
  Matrix<float> staging_;
  float* biases_;
};

}  // namespace flashmoon::attn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
