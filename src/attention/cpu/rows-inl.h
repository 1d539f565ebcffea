// What the CPU kernels share: reading a row's inputs, adjusting scores, and writing its result.
//
// A hidden key scores -inf, and running maxima start at the lowest finite float. So score - maximum
// is never -inf minus -inf, and no real score is outranked.
#if defined(FLASHMOON_ATTENTION_CPU_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLASHMOON_ATTENTION_CPU_ROWS_INL_H
#undef FLASHMOON_ATTENTION_CPU_ROWS_INL_H
#else
#define FLASHMOON_ATTENTION_CPU_ROWS_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include <cmath>

#include "attention/cpu/keys-inl.h"
#include "cpu/scratch.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::attn::HWY_NAMESPACE {

/// The keys that a kernel takes at once: a multiple of `step` near the caller's hint, if any.
inline int64_t block_keys(const Problem& problem, int64_t step, int64_t usual) {
  return problem.block_cols > 0 ? round_up(std::min(problem.block_cols, 1024), step) : usual;
}

/// The query of a packed row, times the scale.
HWY_INLINE void load_query(const HostCall& call, const Task& task, int64_t row, float* to) {
  const float factor = call.scale_factor();
  widen(row_address(call.q, call, task, row), call.q.dtype, call.q.strides[3], call.depth, to,
        factor);
  if (!call.has_tiny_scale()) return;
  for (int64_t d = 0; d < call.depth; d += kLanes) {
    store(hn::Mul(load(to + d), splat(std::abs(factor))), to + d);
  }
}

HWY_INLINE float slope_of(const TensorView& slopes, const Problem& problem, const Task& task,
                          int64_t row) {
  const void* slope = address_of(slopes, task.sequence.index, task.head_of(problem, row));
  return static_cast<float>(load_element(slope, slopes.dtype));
}

/// ALiBi, for a vector of scores and their keys' positions less their rows'.
HWY_INLINE void apply_slopes(Vec slopes, hn::Vec<hn::RebindToSigned<Floats>> distances,
                             float* scores) {
  store(hn::NegMulAdd(slopes, hn::Abs(hn::ConvertTo(kFloats, distances)), load(scores)), scores);
}

inline const void* mask_address(const TensorView& mask, const Sequence& sequence, int64_t head,
                                int64_t query, int64_t key) {
  return address_of(mask, sequence.index, head, sequence.first_query + query,
                    sequence.first_key + key);
}

/// What the mask adds to a query's scores; a boolean mask gives 0 or -inf.
HWY_NOINLINE inline void load_bias(const TensorView& mask, const Sequence& sequence, int64_t head,
                                   int64_t query, Range keys, float* to) {
  const void* from = mask_address(mask, sequence, head, query, keys.begin);
  const int64_t step = mask.strides[3];
  if (mask.dtype != DType::boolean) {
    widen(from, mask.dtype, step, keys.size(), to);
    return;
  }
  const auto* flags = static_cast<const std::uint8_t*>(from);
  const hn::RebindToSigned<Floats> integers;
  int64_t key = 0;
  for (; step == 1 && key + kLanes <= keys.size(); key += kLanes) {
    const auto bytes = hn::LoadU(hn::Rebind<std::uint8_t, Floats>(), flags + key);
    const auto hidden = hn::Eq(hn::PromoteTo(integers, bytes), hn::Zero(integers));
    store(hn::IfThenElseZero(hn::RebindMask(kFloats, hidden), splat(-kInfinity)), to + key);
  }
  for (; key < keys.size(); ++key) to[key] = flags[key * step] != 0 ? 0 : -kInfinity;
}

HWY_INLINE void apply_softcap(double softcap, int64_t count, float* scores) {
  const Vec cap = splat(static_cast<float>(softcap));
  for (int64_t i = 0; i < count; i += kLanes) {
    store(hn::Mul(cap, hn::Tanh(kFloats, hn::Div(load(scores + i), cap))), scores + i);
  }
}

/// Only a bias of -inf hides a key, whatever its score: a sum that overflows stays finite.
HWY_INLINE void apply_bias(const float* biases, int64_t count, float* scores) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vec bias = load(biases + i);
    const Vec sum = hn::Add(load(scores + i), bias);
    const Vec finite = hn::IfThenElse(hn::Lt(sum, splat(kLowest)), splat(kLowest), sum);
    store(hn::IfThenElse(hn::Eq(bias, splat(-kInfinity)), bias, finite), scores + i);
  }
}

/// Adds the sink, divides by the sum, and writes out and lse. May overwrite `values`.
/// It runs once for a row, and each copy of it would add to what a page downloads.
HWY_NOINLINE inline void finish_row(const HostCall& call, const Task& task, int64_t row, float max,
                                    float sum, float* values) {
  float keep = 1;
  const bool sees_keys = sum != 0;
  if (!sees_keys) std::fill_n(values, call.value_depth, 0.0F);
  if (call.sinks) {
    const void* address = address_of(*call.sinks, task.head_of(call, row));
    const auto sink = static_cast<float>(load_element(address, call.sinks->dtype));
    const float raised = std::max(max, sink);
    keep = std::exp(max - raised);
    sum = sum * keep + std::exp(sink - raised);
    max = raised;
  }
  if (call.dropout) keep *= static_cast<float>(call.dropout.factor());
  narrow(values, call.value_depth, row_address(call.out, call, task, row), call.out.dtype,
         call.out.strides[3], sees_keys ? keep / sum : 0);
  if (call.lse) {
    store_element(row_address(*call.lse, call, task, row), DType::f32, max + std::log(sum));
  }
}

/// Hands over a row's state after the task's last key.
HWY_INLINE void emit_row(const HostCall& call, const Task& task, int64_t row, float max, float sum,
                         float* values) {
  if (task.partials.data == nullptr) {
    finish_row(call, task, row, max, sum, values);
    return;
  }
  float* partial = task.partials.of(row);
  partial[Partials::kMax] = max;
  partial[Partials::kSum] = sum;
  std::copy_n(values, round_up(call.value_depth, kLanes), partial + Partials::kValues);
}

}  // namespace flashmoon::attn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
