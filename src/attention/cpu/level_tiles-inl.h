// The products of decode_tiles-inl.h for an i8 cache at fast precision. The queries and the weights
// are rounded to "levels": 16-bit integers, of which a factor makes the largest 32767. An
// instruction multiplies twice as many of those, and the cache need not become floats.
#if defined(FLASHMOON_ATTENTION_CPU_LEVEL_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLASHMOON_ATTENTION_CPU_LEVEL_TILES_INL_H
#undef FLASHMOON_ATTENTION_CPU_LEVEL_TILES_INL_H
#else
#define FLASHMOON_ATTENTION_CPU_LEVEL_TILES_INL_H
#endif

#include "attention/cpu/decode_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::attn::HWY_NAMESPACE {

using Sums = hn::RebindToSigned<Floats>;
using Levels = hn::Repartition<std::int16_t, Floats>;
using Bytes = hn::Rebind<std::int8_t, Levels>;

inline constexpr int64_t kLevelLanes = 2 * kLanes;
/// A lane's sum of more products than this could overflow.
inline constexpr int64_t kMostLevelProducts = 256;

/// Rounds whole vectors, and returns what the levels must be multiplied by: NaN if any value is.
HWY_INLINE float round_to_levels(const float* from, int64_t count, std::int16_t* to) {
  constexpr float kTop = 32767;
  Vec largest = splat(0);
  Vec poison = splat(0);
  for (int64_t i = 0; i < count; i += kLanes) {
    largest = hn::Max(largest, hn::Abs(load(from + i)));
    poison = mul_add(load(from + i), splat(0), poison);
  }
  largest = hn::Max(hn::MaxOfLanes(kFloats, largest), splat(std::numeric_limits<float>::min()));
  const hn::Rebind<std::int16_t, Floats> narrow;
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vec level = hn::Mul(hn::Div(load(from + i), largest), splat(kTop));
    hn::StoreU(hn::DemoteTo(narrow, hn::NearestInt(level)), narrow, to + i);
  }
  return hn::GetLane(largest) / kTop + hn::ReduceSum(kFloats, poison);
}

HWY_INLINE hn::Vec<Sums> add_products(hn::Vec<Sums> sums, hn::Vec<Levels> a, hn::Vec<Levels> b) {
  return hn::Add(sums, hn::WidenMulPairwiseAdd(Sums(), a, b));
}

/// Rows of levels, and the factor of each.
struct LevelRows {
  Matrix<std::int16_t> levels;
  float* factors;

  LevelRows from(int64_t row) const { return {levels.from(row), factors + row}; }
};

/// scores [kRows][4] = queries [kRows][width] · four keys.
template <int kRows>
HWY_INLINE void score_level_tile(LevelRows queries, const std::array<const std::int8_t*, 4>& keys,
                                 int64_t width, Matrix<float> scores) {
  hn::Vec<Sums> dots[kRows][4];
  for (auto& row : dots) row[0] = row[1] = row[2] = row[3] = hn::Zero(Sums());
  constexpr int kKeys = std::min(kAccumulators / kRows, 4);
  HWY_UNROLL(2)
  for (int first = 0; first < 4; first += kKeys) {
    for (int64_t d = 0; d < width; d += kLevelLanes) {
      HWY_UNROLL(4)
      for (int key = first; key < first + kKeys; ++key) {
        const auto part = hn::PromoteTo(Levels(), hn::LoadU(Bytes(), keys[key] + d));
        for (int row = 0; row < kRows; ++row) {
          dots[row][key] =
              add_products(dots[row][key], hn::LoadU(Levels(), queries.levels.row(row) + d), part);
        }
      }
    }
  }
  for (int row = 0; row < kRows; ++row) {
    const auto dot = [&](int key) HWY_ATTR { return hn::ConvertTo(kFloats, dots[row][key]); };
    const auto four = sums_of(dot(0), dot(1), dot(2), dot(3));
    hn::StoreU(hn::Mul(four, hn::Set(kQuads, queries.factors[row])), kQuads, scores.row(row));
  }
}

/// out [kRows][kLevelLanes] += weights [kRows][count] · values [count][kLevelLanes]. Keys go in
/// pairs, so an odd `count` needs a weight of 0 after the last.
template <int kRows>
HWY_INLINE void weigh_level_tile(LevelRows weights, Matrix<const std::int8_t> values, int64_t count,
                                 Matrix<float> out) {
  hn::Vec<Sums> sums[kRows][2];
  for (auto& row : sums) row[0] = row[1] = hn::Zero(Sums());
  for (int64_t key = 0; key < count; key += 2) {
    const auto even = hn::LoadU(Bytes(), values.row(key));
    const auto odd = hn::LoadU(Bytes(), values.row(key) + (key + 1 < count ? values.pitch : 0));
    const auto lower = hn::PromoteTo(Levels(), hn::InterleaveWholeLower(Bytes(), even, odd));
    const auto upper = hn::PromoteTo(Levels(), hn::InterleaveWholeUpper(Bytes(), even, odd));
    for (int row = 0; row < kRows; ++row) {
      std::int32_t both = 0;
      hwy::CopyBytes<4>(weights.levels.row(row) + key, &both);
      const auto pair = hn::BitCast(Levels(), hn::Set(Sums(), both));
      sums[row][0] = add_products(sums[row][0], pair, lower);
      sums[row][1] = add_products(sums[row][1], pair, upper);
    }
  }
  for (int row = 0; row < kRows; ++row) {
    for (int half = 0; half < 2; ++half) {
      float* total = out.row(row) + half * kLanes;
      store(mul_add(hn::ConvertTo(kFloats, sums[row][half]), splat(weights.factors[row]),
                    load(total)),
            total);
    }
  }
}

}  // namespace flashmoon::attn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
