// The ops of in_place.h.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/in_place.cpp"
#include <hwy/foreach_target.h>
// Highway's own headers must come after that one.
#include <hwy/contrib/math/math-inl.h>

#include "ops/cpu/maths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::ops::HWY_NAMESPACE {
namespace {

/// out[i] = change(out[i], other[i])
HWY_INLINE void update_row(float* out, const float* other, int64_t width, const auto& change) {
  for (int64_t i = 0; i < width; i += kLanes) {
    store_within(change(load_within(out, i, width), load_within(other, i, width)), out, i, width);
  }
}

void add_normed(const AddNormed& op, Range rows) {
  const int64_t width = op.x.shape[1];
  const auto [weight, normed] = cpu::task_scratch().arrays(width, width);
  widen_vector(op.norm.weight, weight);
  const float factor = op.factor ? *floats(*op.factor) : 1;
  for (int64_t t = rows.begin; t < rows.end; ++t) {
    normalize(floats(op.x, t), width, weight, op.norm.epsilon, normed);
    update_row(floats(op.out, t), normed, width,
               [&](Vec out, Vec x) HWY_ATTR { return hn::Mul(hn::Add(out, x), splat(factor)); });
  }
}

void norm_heads(const NormHeads& op, Range rows) {
  const int64_t depth = op.out.shape[2];
  const auto [ones] = cpu::task_scratch().arrays(depth);
  std::fill_n(ones, round_up(depth, kLanes), 1.0F);
  for (int64_t t = rows.begin; t < rows.end; ++t) {
    for (int64_t head = 0; head < op.out.shape[1]; ++head) {
      normalize(floats(op.out, t, head), depth, ones, op.epsilon, floats(op.out, t, head));
    }
  }
}

void apply_gate(const Gate& op, Range rows) {
  const auto gated = [&](Vec out, Vec gate) HWY_ATTR {
    if (op.curve == Gate::Curve::gelu_tanh)
      return hn::Mul(out, activated(gate, Activation::gelu_tanh));
    const Vec decay = exp_nonpositive(hn::Neg(hn::Abs(gate)));
    return hn::Div(hn::IfThenElse(hn::Lt(gate, splat(0)), hn::Mul(out, decay), out),
                   hn::Add(splat(1), decay));
  };
  for (int64_t t = rows.begin; t < rows.end; ++t) {
    update_row(floats(op.out, t), floats(op.gate, t), op.out.shape[1], gated);
  }
}

void apply_scale(const Scale& op, Range rows) {
  const auto scaled = [&](Vec out, Vec /*itself*/) HWY_ATTR {
    const Vec value = hn::Mul(out, splat(static_cast<float>(op.factor)));
    if (!op.cap) return value;
    const Vec cap = splat(static_cast<float>(*op.cap));
    return hn::IfThenElse(hn::IsNaN(value), value,
                          hn::Mul(cap, hn::Tanh(kFloats, hn::Div(value, cap))));
  };
  for (int64_t t = rows.begin; t < rows.end; ++t) {
    update_row(floats(op.out, t), floats(op.out, t), op.out.shape[1], scaled);
  }
}

}  // namespace
}  // namespace flashmoon::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flashmoon::ops {
namespace {

HWY_EXPORT(add_normed);
HWY_EXPORT(norm_heads);
HWY_EXPORT(apply_gate);
HWY_EXPORT(apply_scale);

}  // namespace

void run_on_cpu(const AddNormed& op, int threads) {
  over_rows(HWY_DYNAMIC_POINTER(add_normed), op, threads);
}

void run_on_cpu(const NormHeads& op, int threads) {
  over_rows(HWY_DYNAMIC_POINTER(norm_heads), op, threads);
}

void run_on_cpu(const Gate& op, int threads) {
  over_rows(HWY_DYNAMIC_POINTER(apply_gate), op, threads);
}

void run_on_cpu(const Scale& op, int threads) {
  over_rows(HWY_DYNAMIC_POINTER(apply_scale), op, threads);
}

}  // namespace flashmoon::ops
#endif
