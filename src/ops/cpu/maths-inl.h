// The row maths that several CPU ops share.
#if defined(FLASHMOON_OPS_CPU_MATHS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLASHMOON_OPS_CPU_MATHS_INL_H
#undef FLASHMOON_OPS_CPU_MATHS_INL_H
#else
#define FLASHMOON_OPS_CPU_MATHS_INL_H
#endif

#include <cmath>

#include "core/quantized.h"
#include "cpu/parallel.h"
#include "cpu/scratch.h"
#include "cpu/simd-inl.h"
#include "ops/cpu/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::ops::HWY_NAMESPACE {

using namespace cpu::HWY_NAMESPACE;

inline constexpr hn::RebindToSigned<Floats> kWords;

/// The vector at row[index], with zeros past `size`.
HWY_INLINE Vec load_within(const float* row, int64_t index, int64_t size) {
  return index + kLanes <= size ? load(row + index) : hn::LoadN(kFloats, row + index, size - index);
}

HWY_INLINE void store_within(Vec values, float* row, int64_t index, int64_t size) {
  if (index + kLanes <= size) return store(values, row + index);
  hn::StoreN(values, kFloats, row + index, size - index);
}

/// A vector operand as f32, with zeros up to a whole vector.
HWY_INLINE void widen_vector(const Operand& vector, float* to) {
  widen(vector.data.host.get(), vector.dtype, 1, vector.shape[0], to);
}

/// The largest |x| of a block; NaN if it holds one, whose bits are the largest integer.
HWY_INLINE float largest_magnitude(const float* block) {
  auto largest = hn::Zero(kWords);
  for (int64_t i = 0; i < kBlockWidth; i += kLanes) {
    largest = hn::Max(largest, hn::BitCast(kWords, hn::Abs(load(block + i))));
  }
  return std::bit_cast<float>(hn::ReduceMax(kWords, largest));
}

/// x / (1 + e^-y), for a y of x's sign, through e^-|y|, which cannot overflow.
HWY_INLINE Vec times_sigmoid(Vec x, Vec y) {
  const Vec decay = exp_nonpositive(hn::Neg(hn::Abs(y)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, splat(0)), hn::Mul(x, decay), x),
                 hn::Add(splat(1), decay));
}

HWY_INLINE Vec silu(Vec x) { return times_sigmoid(x, x); }

/// GELU's (1 + tanh(u)) / 2 is the sigmoid of 2u.
HWY_INLINE Vec activated(Vec x, Activation activation) {
  if (activation == Activation::silu) return silu(x);
  return times_sigmoid(
      x, hn::Mul(x, mul_add(hn::Mul(x, x), splat(0.0713548163F), splat(1.59576912F))));
}

/// out = silu(gate) · x.
HWY_INLINE void multiply_by_silu(const float* gate, const float* x, int64_t width, float* out) {
  for (int64_t i = 0; i < width; i += kLanes) {
    store_within(hn::Mul(silu(load_within(gate, i, width)), load_within(x, i, width)), out, i,
                 width);
  }
}

/// RMSNorm, with `weight` from `widen_vector`. `out` may be `x`.
HWY_INLINE void normalize(const float* x, int64_t width, const float* weight, double epsilon,
                          float* out) {
  Vec squares = splat(0);
  for (int64_t i = 0; i < width; i += kLanes) {
    const Vec values = load_within(x, i, width);
    squares = mul_add(values, values, squares);
  }
  const double mean = hn::ReduceSum(kFloats, squares) / static_cast<double>(width);
  const Vec scale = splat(static_cast<float>(1 / std::sqrt(mean + epsilon)));
  for (int64_t i = 0; i < width; i += kLanes) {
    store_within(hn::Mul(hn::Mul(load_within(x, i, width), scale), load(weight + i)), out, i,
                 width);
  }
}

}  // namespace flashmoon::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
