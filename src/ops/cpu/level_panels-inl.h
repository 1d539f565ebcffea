// Quantized weights for many tokens: unpacked once, into panels that are alike for every type.
#if defined(FLASHMOON_OPS_CPU_LEVEL_PANELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLASHMOON_OPS_CPU_LEVEL_PANELS_INL_H
#undef FLASHMOON_OPS_CPU_LEVEL_PANELS_INL_H
#else
#define FLASHMOON_OPS_CPU_LEVEL_PANELS_INL_H
#endif

#include "ops/cpu/rounded-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::ops::HWY_NAMESPACE {

inline constexpr int kPanelStrips = kManyRegisters ? 3 : 2;
inline constexpr int64_t kPanelRows = kPanelStrips * kLanes;
static_assert(kTaskRows % kPanelRows == 0);
// A task's panels stay in the second-level cache, and their share of a group of x in the first.
inline constexpr int64_t kPanelBlocks = 32;
inline constexpr int kUnrolledPairs = kUnrolls ? kBlockPairs : 1;

/// A block of each of kPanelRows rows: pairs of levels, and the two parts of a `Scaling`.
struct PanelBlock {
  std::int16_t levels[kBlockPairs][2 * kPanelRows];
  float scaling[2][kPanelRows];
};

/// Makes these blocks of a strip, from `row` of the band, the panel's from `place`.
template <Packing kPacking>
HWY_NOINLINE void unpack_strip(Band<kPacking> band, std::size_t row, Range blocks,
                               PanelBlock* panel, std::size_t place) {
  for (int64_t first = blocks.begin; first < blocks.end; first += kPacking.span_tiles) {
    const Strip strip(band, first / kPacking.span_tiles, row);
    HWY_UNROLL(1)
    for (std::size_t tile = 0; tile < kPacking.span_tiles; ++tile, ++panel) {
      Halves levels[kBlockPairs];
      HWY_UNROLL(16)
      for (int pair = 0; pair < kBlockPairs; ++pair) levels[pair] = strip.levels(tile, pair);
      HWY_UNROLL(16)
      for (int pair = 0; pair < kBlockPairs; ++pair) {
        hn::StoreU(levels[pair], kHalves, &panel->levels[pair][2 * place]);
      }
      const Scaling scaling = strip.scaling(tile);
      store(scaling.first, &panel->scaling[0][place]);
      store(scaling.second, &panel->scaling[1][place]);
    }
  }
}

/// products [kPanelTokens][kTaskRows] += a group of x · the panel.
template <int kGroups, bool kHasOffset>
HWY_NOINLINE void multiply_levels(const PanelBlock* panel, int64_t blocks, const RoundedBlock* x,
                                  float* products) {
  constexpr int kPairs = kBlockPairs / kGroups;
  for (const PanelBlock* const end = panel + blocks; panel != end; ++panel, x += kPanelTokens) {
    HWY_UNROLL(1)
    for (std::size_t group = 0; group < kGroups; ++group) {
      PairSums sums[kPanelTokens][kPanelStrips];
      HWY_UNROLL(kUnrolledPairs)
      for (std::size_t step = 0; step < kPairs; ++step) {
        const std::size_t pair = group * kPairs + step;
        Halves weights[kPanelStrips];
        for (int strip = 0; strip < kPanelStrips; ++strip) {
          weights[strip] = hn::LoadU(kHalves, &panel->levels[pair][2 * strip * kLanes]);
        }
        HWY_UNROLL(8)
        for (int t = 0; t < kPanelTokens; ++t) {
          for (int strip = 0; strip < kPanelStrips; ++strip) {
            sums[t][strip].add(weights[strip], x[t].pairs[pair]);
            keep_in_order(sums[t][strip].first);
          }
        }
      }
      HWY_UNROLL(8)
      for (int t = 0; t < kPanelTokens; ++t) {
        for (int strip = 0; strip < kPanelStrips; ++strip) {
          const auto scaling = [&](std::size_t i)
                                   HWY_ATTR { return load(&panel->scaling[i][strip * kLanes]); };
          float* at = products + t * kTaskRows + strip * kLanes;
          const Vec total = sums[t][strip].added_to(load(at), scaling(group), x[t]);
          store(kHasOffset ? mul_add(scaling(1), splat(x[t].sum), total) : total, at);
        }
      }
    }
  }
}

inline void multiply_by_panels(const TensorView& part, Range rows, const RoundedInput& x,
                               float* products) {
  const int64_t count = ceil_div(rows.size(), kPanelRows);
  const auto [memory] = cpu::helper_scratch(1)[0].arrays(
      count * kPanelBlocks * static_cast<int64_t>(sizeof(PanelBlock) / sizeof(float)));
  auto* const panels = reinterpret_cast<PanelBlock*>(memory);
  const Packing packing = packing_of(part.dtype);
  const auto multiply = packing.has_offset()    ? multiply_levels<1, true>
                        : packing.groups() == 2 ? multiply_levels<2, false>
                                                : multiply_levels<1, false>;
  for (int64_t first = 0; first < x.blocks; first += kPanelBlocks) {
    const Range blocks{first, std::min(first + kPanelBlocks, x.blocks)};
    for (int64_t row = 0; row < count * kPanelRows; row += kLanes) {
      // Strips past the last band repeat it.
      with_band(part, std::min(rows.begin + row, rows.end - 1) / kBandRows,
                [&](auto band) HWY_ATTR {
                  unpack_strip(band, row % kBandRows, blocks,
                               panels + row / kPanelRows * kPanelBlocks, row % kPanelRows);
                });
    }
    for (int64_t token = 0; token < x.tokens; token += kPanelTokens) {
      for (int64_t panel = 0; panel < count; ++panel) {
        multiply(panels + panel * kPanelBlocks, blocks.size(), x.at(token, first),
                 products + token * kTaskRows + panel * kPanelRows);
      }
    }
  }
}

}  // namespace flashmoon::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
