// Rounding to bf16, in the pairs that matrix units take.
#if defined(FLASHMOON_CPU_PAIRS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLASHMOON_CPU_PAIRS_INL_H
#undef FLASHMOON_CPU_PAIRS_INL_H
#else
#define FLASHMOON_CPU_PAIRS_INL_H
#endif

#include "cpu/matrix_units.h"
#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::cpu::HWY_NAMESPACE {

/// A pair for each lane. It is quick because ties round away from 0, and a NaN may be lost unless
/// it is a bf16 already.
HWY_INLINE Vec pair_up(Vec even, Vec odd) {
  const hn::RebindToUnsigned<Floats> words;
  const auto low = hn::Add(hn::BitCast(words, even), hn::Set(words, 0x8000));
  const auto high = hn::Add(hn::BitCast(words, odd), hn::Set(words, 0x8000));
  return hn::BitCast(kFloats, hn::OrAnd(hn::ShiftRight<16>(low), high, hn::Set(words, 0xffff0000)));
}

/// `load`, rounded to the nearest bf16.
template <class T>
HWY_INLINE Vec load_rounded(const T* from) {
  if constexpr (std::is_same_v<T, hwy::bfloat16_t>) return load(from);
  return hn::PromoteTo(kFloats, hn::DemoteTo(hn::Rebind<hwy::bfloat16_t, Floats>(), load(from)));
}

/// 2 · kLanes neighbours, as pairs.
template <class T>
HWY_INLINE Vec load_pairs(const T* from) {
  if constexpr (std::is_same_v<T, hwy::bfloat16_t>) {
    const hn::Repartition<std::uint8_t, Floats> bytes;
    return hn::BitCast(kFloats, hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(from)));
  } else {
    const hn::Repartition<hwy::bfloat16_t, Floats> halves;
    return hn::BitCast(kFloats, hn::OrderedDemote2To(halves, load(from), load(from + kLanes)));
  }
}

/// kSide neighbours, as kSidePairs pairs.
template <class T>
HWY_INLINE void round_side(const T* from, Pair* to) {
  for (int64_t i = 0; i < kSidePairs; i += kLanes) store(load_pairs(from + 2 * i), to + i);
}

/// Makes from[i · step], for i < count, the first row of `to`, with zeros up to a whole slab.
template <class T>
HWY_INLINE void round_row(const T* from, int64_t step, int64_t count, Slabs to) {
  const int64_t whole = step == 1 ? round_down(count, kSide) : 0;
  Pair* slab = to.data;
  for (int64_t i = 0; i < whole; i += kSide, slab += to.pitch()) round_side(from + i, slab);
  for (int64_t i = whole; i < count; i += kSide, slab += to.pitch()) {
    T gathered[kSide] = {};
    if (step == 1) {
      hwy::CopyBytes(from + i, gathered, (count - i) * sizeof(T));
    } else {
      for (int64_t lane = 0; lane < std::min(kSide, count - i); ++lane) {
        hwy::CopyBytes(from + (i + lane) * step, gathered + lane, sizeof(T));
      }
    }
    round_side(gathered, slab);
  }
}

HWY_INLINE void round_row(const void* from, DType dtype, int64_t step, int64_t count, Slabs to) {
  with_type(from, dtype, [&](const auto* typed) HWY_ATTR { round_row(typed, step, count, to); });
}

}  // namespace flashmoon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
