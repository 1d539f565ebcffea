// What the backward pass reads of a row, beside its query.
#if defined(FLASHMOON_ATTENTION_BACKWARD_CPU_DELTAS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLASHMOON_ATTENTION_BACKWARD_CPU_DELTAS_INL_H
#undef FLASHMOON_ATTENTION_BACKWARD_CPU_DELTAS_INL_H
#else
#define FLASHMOON_ATTENTION_BACKWARD_CPU_DELTAS_INL_H
#endif

#include "attention/backward/cpu/pieces.h"
#include "attention/cpu/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::attn::HWY_NAMESPACE {

/// A weight is e^(score - level). See backward/call.h for δ.
struct RowState {
  float level = kInfinity;
  float delta = 0;
};

/// What the weights of a row add up to, if its mask drowns its scores.
HWY_NOINLINE inline float drowned_weights(const HostCall& call, const TensorView& mask,
                                          const Task& task, int64_t row, float level) {
  constexpr int64_t kPart = 256;
  float biases[kPart];
  const Range keys = call.visible_keys(row / call.group(), task.sequence);
  float sum = 0;
  for (int64_t first = keys.begin; first < keys.end; first += kPart) {
    const Range part = Range{first, first + kPart} & keys;
    load_bias(mask, task.sequence, task.head_of(call, row), row / call.group(), part, biases);
    for (const float bias : std::span(biases, part.size())) sum += bias >= level ? 1 : 0;
  }
  return std::max(sum, 1.0F);
}

/// Also widens the packed row's dout, unless it is padding, and may overwrite `spare` [DV]. A
/// drowned row's weights are all too large by one factor, so its dout and δ are divided by that.
HWY_NOINLINE inline RowState load_row_state(const HostBackward& call, const Task& task, int64_t row,
                                            float* dout, float* spare) {
  const auto number_in = [&](const TensorView& view) {
    return static_cast<float>(load_element(row_address(view, call, task, row), view.dtype));
  };
  const float lse = number_in(call.lse.value());
  const float share =
      call.mask && lse < kDrownedLse && lse != -kInfinity && row < call.packed_rows(task.sequence)
          ? 1 / drowned_weights(call, *call.mask, task, row, lse)
          : 1;
  Vec sum = splat(0);
  if (row < call.packed_rows(task.sequence)) {
    widen(row_address(call.dout, call, task, row), call.dout.dtype, call.dout.strides[3],
          call.value_depth, dout, share);
    widen(row_address(call.out, call, task, row), call.out.dtype, call.out.strides[3],
          call.value_depth, spare);
    for (int64_t d = 0; d < call.value_depth; d += kLanes)
      sum = mul_add(load(dout + d), load(spare + d), sum);
  }
  if (lse == -kInfinity) return {};
  return {lse, hn::ReduceSum(kFloats, sum) - (call.dlse ? share * number_in(*call.dlse) : 0)};
}

}  // namespace flashmoon::attn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
