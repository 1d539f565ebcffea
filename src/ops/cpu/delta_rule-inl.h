// The gated delta rule of one value head, in two forms: a row at a time, and a chunk at a time.
#if defined(FLASHMOON_OPS_CPU_DELTA_RULE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLASHMOON_OPS_CPU_DELTA_RULE_INL_H
#undef FLASHMOON_OPS_CPU_DELTA_RULE_INL_H
#else
#define FLASHMOON_OPS_CPU_DELTA_RULE_INL_H
#endif

#include <hwy/cache_control.h>

#include "cpu/panel-inl.h"
#include "ops/cpu/maths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::ops::HWY_NAMESPACE {

/// So that a chunk's keys make one panel.
inline constexpr int64_t kChunkRows = kPanel;

/// A share of the state too small to matter becomes 0, which keeps slow subnormals out of products.
HWY_INLINE float unless_negligible(float share) { return share < 1e-18F ? 0 : share; }

/// Some consecutive rows, as one value head sees them.
struct DeltaChunk {
  int64_t key_depth, value_depth;
  int64_t rows = 0;
  /// [2 · rows][key_pitch]: each row's k, then its q.
  float* probes = nullptr;
  /// [rows][value_pitch]: v, which the rule replaces by S q.
  float* values = nullptr;
  /// The share of the state that each row keeps, and the share of its error that it writes.
  std::array<float, kChunkRows> kept{}, written{};

  int64_t key_pitch() const { return cpu::padded_pitch(key_depth); }
  int64_t value_pitch() const { return cpu::padded_pitch(round_up(value_depth, kPanel)); }
  float* key(int64_t row) const { return probes + 2 * row * key_pitch(); }
  float* query(int64_t row) const { return key(row) + key_pitch(); }
  float* value(int64_t row) const { return values + row * value_pitch(); }
};

/// Takes a state [DV][DK] past one row, in one pass through memory. `to` may be `from`.
inline void advance_row(const DeltaChunk& chunk, int64_t row, const float* from, float* to) {
  const int64_t depth = chunk.key_depth;
  const float* k = chunk.key(row);
  const float* q = chunk.query(row);
  const Vec kept = splat(chunk.kept[row]);
  for (int64_t column = 0; column < chunk.value_depth; column += 4) {
    float* v = chunk.value(row) + column;
    Vec sums[4] = {splat(0), splat(0), splat(0), splat(0)};
    for (int64_t i = 0; i < depth; i += kLanes) {
      const Vec key = load_within(k, i, depth);
      HWY_UNROLL(4)
      for (int c = 0; c < 4; ++c) {
        sums[c] = mul_add(load_within(from + c * depth, i, depth), key, sums[c]);
      }
    }
    float recalled[4];
    hn::StoreU(sums_of(sums[0], sums[1], sums[2], sums[3]), kQuads, recalled);
    Vec changes[4];
    for (int c = 0; c < 4; ++c) {
      changes[c] = splat(chunk.written[row] * (v[c] - chunk.kept[row] * recalled[c]));
      sums[c] = splat(0);
    }
    for (int64_t i = 0; i < depth; i += kLanes) {
      const Vec key = load_within(k, i, depth);
      const Vec query = load_within(q, i, depth);
      HWY_UNROLL(4)
      for (int c = 0; c < 4; ++c) {
        hwy::Prefetch(from + (c + 8) * depth + i);
        const Vec old = load_within(from + c * depth, i, depth);
        const Vec state = mul_add(changes[c], key, hn::Mul(old, kept));
        store_within(state, to + c * depth, i, depth);
        sums[c] = mul_add(state, query, sums[c]);
      }
    }
    hn::StoreU(sums_of(sums[0], sums[1], sums[2], sums[3]), kQuads, v);
    from += 4 * depth;
    to += 4 * depth;
  }
}

/// Chunks take the state transposed, as panels [DK][kPanel] of its DV columns.
inline void to_panels(const DeltaChunk& chunk, const float* state, float* panels) {
  const int64_t depth = chunk.key_depth;
  for (int64_t first = 0; first < chunk.value_depth; first += kPanel) {
    transpose(state + first * depth, depth, std::min(kPanel, chunk.value_depth - first), depth,
              panels + first * depth, kPanel);
  }
}

inline void from_panels(const DeltaChunk& chunk, const float* panels, float* state) {
  const int64_t depth = chunk.key_depth;
  for (int64_t first = 0; first < chunk.value_depth; first += kPanel) {
    transpose(panels + first * depth, kPanel, depth, std::min(kPanel, chunk.value_depth - first),
              state + first * depth, depth);
  }
}

/// products [2 · rows][kPanel] = probes · panel [DK][kPanel].
HWY_NOINLINE inline void probe(const DeltaChunk& chunk, const float* panel, float* products) {
  multiply_panel({chunk.probes, chunk.key_pitch(), 1}, 2 * chunk.rows, panel, chunk.key_depth,
                 products);
}

/// Takes a state in panels past all the rows. `overlaps` is `probe` of their keys.
///
/// Row i adds d[i] k[i]ᵀ to the state, so what it sees is the state before the chunk, decayed, and
/// the d of the rows between, each by its key's overlap and the decay since. That leaves two
/// matrix products with the state, and between them a triangular system for d.
inline void advance_chunk(const DeltaChunk& chunk, const float* overlaps, float* panels) {
  // Decays are multiplied up and never divided by, since they may be 0.
  float since_start[kChunkRows];
  float since_row[kChunkRows];
  float weights[2 * kChunkRows][kChunkRows];
  for (int64_t i = 0; i < chunk.rows; ++i) {
    since_start[i] = unless_negligible(chunk.kept[i] * (i > 0 ? since_start[i - 1] : 1));
    for (int64_t j = 0; j < i; ++j) since_row[j] = unless_negligible(since_row[j] * chunk.kept[i]);
    since_row[i] = 1;
    for (const int64_t p : {2 * i, 2 * i + 1}) {
      for (int64_t j = 0; j <= i; ++j) weights[p][j] = overlaps[p * kPanel + j] * since_row[j];
    }
  }
  HWY_ALIGN float keep[kPanel];
  std::fill_n(keep, kPanel, since_start[chunk.rows - 1]);

  HWY_ALIGN float seen[2 * kChunkRows][kPanel];
  HWY_ALIGN float changes[kChunkRows][kPanel];
  for (int64_t first = 0; first < chunk.value_depth; first += kPanel) {
    float* panel = panels + first * chunk.key_depth;
    probe(chunk, panel, seen[0]);
    for (int64_t i = 0; i < chunk.rows; ++i) {
      // By k and by q, and in each for the panel's two vectors.
      Vec sums[2][2];
      for (int p = 0; p < 2; ++p) {
        for (int n = 0; n < 2; ++n) {
          sums[p][n] = hn::Mul(load(seen[2 * i + p] + n * kLanes), splat(since_start[i]));
        }
      }
      for (int64_t j = 0; j < i; ++j) {
        for (int p = 0; p < 2; ++p) {
          for (int n = 0; n < 2; ++n) {
            sums[p][n] =
                mul_add(splat(weights[2 * i + p][j]), load(changes[j] + n * kLanes), sums[p][n]);
          }
        }
      }
      for (int n = 0; n < 2; ++n) {
        float* v = chunk.value(i) + first + n * kLanes;
        const Vec change = hn::Mul(splat(chunk.written[i]), hn::Sub(load(v), sums[0][n]));
        store(change, changes[i] + n * kLanes);
        store(mul_add(splat(weights[2 * i + 1][i]), change, sums[1][n]), v);
      }
    }
    for (int64_t i = 0; i < chunk.rows; ++i) {
      for (float& change : changes[i]) change *= since_row[i];
    }
    multiply_panel({chunk.probes, 1, 2 * chunk.key_pitch()}, chunk.key_depth, changes[0],
                   chunk.rows, panel, keep);
  }
}

}  // namespace flashmoon::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
