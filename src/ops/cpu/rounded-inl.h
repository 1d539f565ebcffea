// x in 16-bit integers, a scale to a block, and the sums of their products with levels.
#if defined(FLASHMOON_OPS_CPU_ROUNDED_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLASHMOON_OPS_CPU_ROUNDED_INL_H
#undef FLASHMOON_OPS_CPU_ROUNDED_INL_H
#else
#define FLASHMOON_OPS_CPU_ROUNDED_INL_H
#endif

#include "ops/cpu/linear-inl.h"
#include "ops/cpu/strips-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::ops::HWY_NAMESPACE {

inline constexpr int kFewTokens = 4;
inline constexpr int64_t kLeastPanelTokens = HWY_ARCH_WASM ? 10 : 24;
// Their sums with a panel fill the registers. Arm takes two for each.
inline constexpr int kPanelTokens = !kManyRegisters ? 6 : HWY_ARCH_X86 ? 8 : 4;
static_assert(kPanelTokens <= kSpareTokens + 1);

// Wasm's compilers reorder unrolled products until they spill, whatever `keep_in_order` asks.
inline constexpr bool kUnrolls = !HWY_ARCH_WASM;

struct RoundedBlock {
  std::int32_t pairs[kBlockPairs];
  /// Of the integers of each half.
  std::int32_t sums[2];
  float scale;
  /// Of the rounded values.
  float sum;
};

/// Tokens go in groups, each of which lies as [blocks][its tokens]. For panels all have
/// kPanelTokens, and otherwise kFewTokens and then 1. Padding repeats the last token.
struct RoundedInput {
  RoundedBlock* data;
  int64_t tokens;
  int64_t blocks;

  bool is_for_panels() const { return tokens >= kLeastPanelTokens; }
  int64_t padded_tokens() const {
    if (is_for_panels()) return round_up(tokens, kPanelTokens);
    return tokens + int64_t{tokens % kFewTokens == kFewTokens - 1};
  }

  Range group_of(int64_t token) const {
    const int64_t size = is_for_panels()                                   ? kPanelTokens
                         : token < round_down(padded_tokens(), kFewTokens) ? kFewTokens
                                                                           : 1;
    return {round_down(token, size), round_down(token, size) + size};
  }

  RoundedBlock* at(int64_t token, int64_t block = 0) const {
    const Range group = group_of(token);
    return data + group.begin * blocks + block * group.size() + token - group.begin;
  }
};

inline void round_block(const float* x, RoundedBlock& to) {
  // The floor keeps the scale's inverse finite.
  to.scale = std::max(largest_magnitude(x), 1e-30F) / INT16_MAX;
  const Vec inverse = splat(1 / to.scale);
  const hn::Rebind<std::int16_t, Floats> narrow;
  std::int16_t values[kBlockWidth];
  for (int half = 0; half < 2; ++half) {
    Words sums = hn::Zero(kWords);
    for (int64_t i = half * kBlockWidth / 2; i < (half + 1) * kBlockWidth / 2; i += kLanes) {
      const auto rounded = hn::DemoteTo(narrow, hn::NearestInt(hn::Mul(load(x + i), inverse)));
      hn::StoreU(rounded, narrow, values + i);
      sums = hn::Add(sums, hn::PromoteTo(kWords, rounded));
    }
    to.sums[half] = hn::ReduceSum(kWords, sums);
  }
  to.sum = to.scale * static_cast<float>(to.sums[0] + to.sums[1]);
  hwy::CopySameSize(&values, &to.pairs);
}

/// Compilers would otherwise regroup a long integer sum, until its terms no longer fit the
/// registers.
HWY_INLINE void keep_in_order([[maybe_unused]] Words& sums) {
#if HWY_COMPILER_GCC && HWY_ARCH_X86
  asm("" : "+v"(sums.raw));
#endif
}

/// Integer sums of products of pairs. Only Arm uses the second vector, and moves between lanes.
struct PairSums {
  Words first, second;

  HWY_INLINE PairSums() : first(hn::Zero(kWords)), second(hn::Zero(kWords)) {}

  HWY_INLINE void add(Halves weights, std::int32_t inputs) {
    const Halves pairs = hn::BitCast(kHalves, hn::Set(kWords, inputs));
    first = hn::ReorderWidenMulAccumulate(kWords, weights, pairs, first, second);
  }

  /// total + (the sums - excess) · scales · the scale of x.
  HWY_INLINE Vec added_to(Vec total, Vec scales, const RoundedBlock& x, int excess = 0) const {
    const Words whole = hn::RearrangeToOddPlusEven(first, second);
    const Vec sums = hn::ConvertTo(kFloats, hn::Sub(whole, hn::Set(kWords, excess)));
    return mul_add(sums, hn::Mul(scales, splat(x.scale)), total);
  }
};

}  // namespace flashmoon::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
