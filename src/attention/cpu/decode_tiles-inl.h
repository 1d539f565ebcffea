// The two products of decode-inl.h in f32, in tiles that fit the registers.
#if defined(FLASHMOON_ATTENTION_CPU_DECODE_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLASHMOON_ATTENTION_CPU_DECODE_TILES_INL_H
#undef FLASHMOON_ATTENTION_CPU_DECODE_TILES_INL_H
#else
#define FLASHMOON_ATTENTION_CPU_DECODE_TILES_INL_H
#endif

#include "attention/cpu/keys-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::attn::HWY_NAMESPACE {

// Each number of K and V is widened once for this many queries. Wasm has no kilobytes to spare.
inline constexpr int kMostTileRows = HWY_ARCH_WASM ? 2 : 4;
inline constexpr int kAccumulators = HWY_REGISTERS >= 32 && !HWY_ARCH_WASM ? 16 : 8;

/// Calls `function(size, first)` for tiles that cover `rows`, each with a constant size.
template <int kRows = kMostTileRows>
HWY_INLINE void for_each_tile(int64_t rows, const auto& function, int64_t first = 0) {
  for (; first + kRows <= rows; first += kRows) {
    function(std::integral_constant<int, kRows>(), first);
  }
  if constexpr (kRows > 1) for_each_tile<kRows / 2>(rows, function, first);
}

/// The vectors of a row of K, in blocks that each have a scale. Floats have one, of 1.
struct KeyColumns {
  int64_t width;
  int64_t last_column;
  int64_t block_width;
};

/// scores [kRows][4] = queries [kRows][width] · four keys, whose `scales` are [blocks][4].
template <int kRows, bool kIsScaled, class T>
HWY_INLINE void score_tile(Matrix<float> queries, const std::array<const T*, 4>& keys,
                           KeyColumns columns, Matrix<float> scales, Matrix<float> scores) {
  Vec dots[kRows][4];
  for (auto& row : dots) row[0] = row[1] = row[2] = row[3] = splat(0);
  constexpr int kKeys = std::min(kAccumulators / kRows, 4);
  HWY_UNROLL(2)
  for (int first = 0; first < 4; first += kKeys) {
    const float* scale = scales.data;
    int64_t block_end = columns.block_width;
    const auto add = [&](int64_t d, int64_t column) HWY_ATTR {
      if (kIsScaled && d == block_end) {
        block_end += columns.block_width;
        scale += scales.pitch;
      }
      HWY_UNROLL(4)
      for (int key = first; key < first + kKeys; ++key) {
        Vec part = load(keys[key] + column);
        if constexpr (kIsScaled) part = hn::Mul(part, splat(scale[key]));
        for (int row = 0; row < kRows; ++row) {
          dots[row][key] = mul_add(load(queries.row(row) + d), part, dots[row][key]);
        }
      }
    };
    const int64_t last = columns.width - kLanes;
    for (int64_t d = 0; d < last; d += kLanes) add(d, d);
    add(last, columns.last_column);
  }
  for (int row = 0; row < kRows; ++row) {
    const auto& [a, b, c, d] = dots[row];
    hn::StoreU(sums_of(a, b, c, d), kQuads, scores.row(row));
  }
}

/// out [kRows][kVectors] += weights [kRows][count] · values [count][kVectors], whose last vector
/// starts at `last_column`.
template <int kRows, int kVectors, class T>
HWY_INLINE void weigh_tile(Matrix<float> weights, Matrix<const T> values, int64_t count,
                           int64_t last_column, Matrix<float> out) {
  Vec sums[kRows][kVectors];
  for (auto& row : sums) {
    for (Vec& sum : row) sum = splat(0);
  }
  for (int64_t key = 0; key < count; ++key) {
    HWY_UNROLL(8)
    for (int vector = 0; vector < kVectors; ++vector) {
      const Vec part =
          load(values.row(key) + (vector + 1 < kVectors ? vector * kLanes : last_column));
      for (int row = 0; row < kRows; ++row) {
        sums[row][vector] = mul_add(splat(weights.row(row)[key]), part, sums[row][vector]);
      }
    }
  }
  for (int row = 0; row < kRows; ++row) {
    for (int vector = 0; vector < kVectors; ++vector) {
      float* total = out.row(row) + vector * kLanes;
      store(hn::Add(load(total), sums[row][vector]), total);
    }
  }
}

/// The same over some columns, in the widest tiles that fit the accumulators.
template <int kRows, int kVectors = std::min(kAccumulators / kRows, 8), class T>
HWY_INLINE void weigh_rows(Matrix<float> weights, Matrix<const T> values, int64_t count,
                           int64_t last_column, Matrix<float> out, Range columns,
                           const auto& before_tile) {
  for (; columns.size() >= kVectors * kLanes; columns.begin += kVectors * kLanes) {
    const int64_t first = columns.begin;
    before_tile(kRows * kVectors);
    weigh_tile<kRows, kVectors>(weights, values.from(0, first), count,
                                std::min((kVectors - 1) * kLanes, last_column - first),
                                out.from(0, first));
  }
  if constexpr (kVectors > 1) {
    weigh_rows<kRows, kVectors / 2>(weights, values, count, last_column, out, columns, before_tile);
  }
}

}  // namespace flashmoon::attn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
