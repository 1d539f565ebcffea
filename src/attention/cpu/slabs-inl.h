// What the kernels that take panels of rows to matrix units share: K and V as slabs of bf16, and
// the scale.
#if defined(FLASHMOON_ATTENTION_CPU_SLABS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLASHMOON_ATTENTION_CPU_SLABS_INL_H
#undef FLASHMOON_ATTENTION_CPU_SLABS_INL_H
#else
#define FLASHMOON_ATTENTION_CPU_SLABS_INL_H
#endif

#include "attention/cpu/keys-inl.h"
#include "cpu/pairs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::attn::HWY_NAMESPACE {

using cpu::kSide;
using cpu::kSidePairs;
using cpu::Pair;
using cpu::Slabs;

struct ScoreScale : SplitScale {
  explicit ScoreScale(const HostCall& call)
      : SplitScale(call.scale), unit(call.softcap || call.mask || call.alibi_slopes ? 1 : rest) {}

  /// Multiplies products by as much of `rest` as `unit` is not.
  void apply_early(int64_t count, float* scores) const {
    if (unit == rest) return;
    for (int64_t i = 0; i < count; i += kLanes)
      store(hn::Mul(load(scores + i), splat(rest)), scores + i);
  }

  /// What scores then have yet to be multiplied by. The exponential does that for free, but a cap
  /// or a bias needs the true scores.
  float unit;
};

class SlabLoader {
 public:
  static int64_t floats_for(const Problem& problem) {
    return (kSide + kSidePairs) * pitch_for(problem);
  }

  SlabLoader(const Problem& problem, float* memory)
      : widened_(memory), paired_(memory + kSide * pitch_for(problem)) {}

  /// [keys][depth]
  void load_rows(const CacheHead& source, Range keys, Slabs to) const {
    for (int64_t first = keys.begin; first < keys.end; first += kSide) {
      const Range slab = Range{first, first + kSide} & keys;
      with_rows(source, slab, [&](auto rows) HWY_ATTR {
        for (int64_t key = 0; key < slab.size(); ++key) {
          round_row(rows.row(key), 1, source.width(), to.from(first - keys.begin + key));
        }
      });
    }
  }

  /// [depth][keys], with zeros up to a whole slab.
  void load_columns(const CacheHead& source, Range keys, Slabs to) const {
    for (int64_t first = keys.begin; first < keys.end; first += kSide) {
      const Range slab = Range{first, first + kSide} & keys;
      with_rows(source, slab,
                [&](auto rows) HWY_ATTR { pair_rows(rows, slab.size(), source.width(), to.rows); });
      transpose(paired_, to.rows, kSidePairs, source.width(), to.at(0, first - keys.begin),
                kSidePairs);
    }
  }

 private:
  static int64_t pitch_for(const Problem& problem) {
    return round_up(std::max(problem.depth, problem.value_depth), kSide);
  }

  /// Passes up to kSide keys' rows as a Matrix: in place if they are whole vectors of floats.
  HWY_INLINE void with_rows(const CacheHead& source, Range keys, const auto& function) const {
    const int64_t width = round_up(source.width(), kLanes);
    const KeyRun run = source.first_run(keys);
    if (source.step() != 1 || source.width() != width || source.blocks() > 0 ||
        run.keys.end < keys.end) {
      source.load_rows(keys, {widened_, width});
      return function(Matrix<const float>{widened_, width});
    }
    with_type(static_cast<const void*>(source.start_of(run)), source.dtype(),
              [&]<class T>(T* data) HWY_ATTR { function(Matrix<T>{data, source.pitch()}); });
  }

  /// Makes `paired_` of up to kSide rows, and zeros.
  template <class T>
  void pair_rows(Matrix<const T> rows, int64_t count, int64_t width, int64_t pitch) const {
    for (int64_t key = 0; key < kSide; key += 2) {
      for (int64_t d = 0; d < width; d += kLanes) {
        const Vec even = key < count ? load_rounded(rows.row(key) + d) : splat(0);
        const Vec odd = key + 1 < count ? load_rounded(rows.row(key + 1) + d) : splat(0);
        store(pair_up(even, odd), paired_ + key / 2 * pitch + d);
      }
    }
  }

  float* widened_;  // [kSide][depth]
  Pair* paired_;    // [kSidePairs][depth], a slab before it is transposed
};

}  // namespace flashmoon::attn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
