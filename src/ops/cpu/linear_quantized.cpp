// Linear on the CPU, for quantized weights.
//
// The weight's rows lie in the SIMD lanes, as a tile stores them. x is rounded to 16-bit integers,
// a scale to a block, and broadcast a pair at a time. Every instruction set multiplies such pairs
// and adds them in one step, at twice the rate of f32, and no horizontal sum is needed.
//
// A few tokens unpack the weight in registers, and read memory in order. Many unpack it once, into
// a panel that is the same for every type. Both give the same bits.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/linear_quantized.cpp"
#include <hwy/foreach_target.h>

#include "ops/cpu/linear-inl.h"
#include "ops/cpu/strips-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::ops::HWY_NAMESPACE {
namespace {

constexpr int kFewTokens = 4;
constexpr int64_t kLeastPanelTokens = 24;

// The sums of a panel's strips and tokens fill the registers. Arm takes two for each.
constexpr int kPanelStrips = kManyRegisters ? 3 : 2;
constexpr int kPanelTokens = !kManyRegisters ? 6 : HWY_ARCH_X86 ? 8 : 4;
constexpr int64_t kPanelRows = kPanelStrips * kLanes;
// A task's panels stay in the second-level cache, and their share of a group of x in the first.
constexpr int64_t kPanelBlocks = 32;
static_assert(kTaskRows % kPanelRows == 0 && kPanelTokens <= kSpareTokens + 1);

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

void round_block(const float* x, RoundedBlock& to) {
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

/// Integer sums of products of pairs. Only Arm uses the second vector.
struct PairSums {
  Words first, second;

  // GCC would compile an implicit one for another instruction set.
  HWY_INLINE PairSums() {}

  HWY_INLINE void start(std::int32_t value) {
    first = hn::Set(kWords, value);
    second = hn::Zero(kWords);
  }

  HWY_INLINE void add(Halves weights, std::int32_t inputs) {
    const Halves pairs = hn::BitCast(kHalves, hn::Set(kWords, inputs));
    first = hn::ReorderWidenMulAccumulate(kWords, weights, pairs, first, second);
  }

  HWY_INLINE Vec added_to(Vec total, Vec scales, const RoundedBlock& x) const {
    const Vec sums = hn::ConvertTo(kFloats, hn::RearrangeToOddPlusEven(first, second));
    return mul_add(sums, hn::Mul(scales, splat(x.scale)), total);
  }
};

/// Asks for what a stream will reach in two pages to come to the second-level cache. Requests for
/// the first crowd out the loads themselves.
template <int kBytes>
HWY_INLINE void stream_ahead([[maybe_unused]] const std::byte* now) {
#if HWY_COMPILER_GCC
  for (int at = 0; at < kBytes; at += 64) __builtin_prefetch(now + at + 8192, 0, 2);
#endif
}

template <int kTokens, Packing kPacking>
HWY_INLINE void multiply_block(const Strip<kPacking>& strip, std::size_t tile,
                               const RoundedBlock* x, Vec (&totals)[kTokens]) {
  constexpr int kGroups = kPacking.groups();
  constexpr int kPairs = kBlockPairs / kGroups;
  // A fused multiply-add takes several cycles, so a lone token has two sums that take turns.
  constexpr bool kTakesTurns = kTokens == 1 && HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL;
  const Scaling scaling = strip.scaling(tile);
  HWY_UNROLL(2)
  for (int group = 0; group < kGroups; ++group) {
    PairSums sums[kTokens];
    [[maybe_unused]] Words other = hn::Zero(kWords);
    for (int t = 0; t < kTokens; ++t) {
      const auto& halves = x[t].sums;
      sums[t].start(-kPacking.zero() * (kGroups == 2 ? halves[group] : halves[0] + halves[1]));
    }
    HWY_UNROLL(16)
    for (int pair = group * kPairs; pair < (group + 1) * kPairs; ++pair) {
      const Halves weights = strip.raised_levels(tile, pair);
      HWY_UNROLL(4)
      for (int t = 0; t < kTokens; ++t) {
        sums[t].add(weights, x[t].pairs[pair]);
        if constexpr (kTokens > 1) keep_in_order(sums[t].first);
      }
      if constexpr (kTakesTurns) std::swap(sums[0].first, other);
    }
    if constexpr (kTakesTurns) sums[0].first = hn::Add(sums[0].first, other);
    for (int t = 0; t < kTokens; ++t) {
      totals[t] = sums[t].added_to(totals[t], group == 0 ? scaling.first : scaling.second, x[t]);
      if (kPacking.has_offset()) totals[t] = mul_add(scaling.second, splat(x[t].sum), totals[t]);
    }
  }
}

/// products [kTokens][kTaskRows] += a group of x · the band.
template <int kTokens, Packing kPacking>
HWY_NOINLINE void multiply_band(Band<kPacking> band, const RoundedBlock* x, std::size_t blocks,
                                float* products) {
  constexpr int kShare = ceil_div(kPacking.span_bytes() * kLanes, kBandRows * kPacking.span_tiles);
  const std::byte* streamed = band.data;
  for (std::size_t span = 0; span < blocks / kPacking.span_tiles; ++span) {
    HWY_UNROLL(1)
    for (std::size_t row = 0; row < kBandRows; row += kLanes) {
      const Strip strip(band, span, row);
      Vec totals[kTokens];
      for (int t = 0; t < kTokens; ++t) totals[t] = load(products + t * kTaskRows + row);
      HWY_UNROLL(1)
      for (std::size_t tile = 0; tile < kPacking.span_tiles; ++tile, streamed += kShare) {
        // Unpacking leaves the processor too little room to look ahead by itself.
        stream_ahead<kShare>(streamed);
        multiply_block(strip, tile, x + (span * kPacking.span_tiles + tile) * kTokens, totals);
      }
      for (int t = 0; t < kTokens; ++t) store(totals[t], products + t * kTaskRows + row);
    }
  }
}

void multiply_in_place(const TensorView& part, Range rows, const RoundedInput& x, float* products) {
  for (int64_t row = rows.begin; row < rows.end; row += kBandRows) {
    with_band(part, row / kBandRows, [&](auto band) HWY_ATTR {
      for (int64_t token = 0; token < x.tokens; token = x.group_of(token).end) {
        float* to = products + token * kTaskRows + row - rows.begin;
        if (x.group_of(token).size() == 1) {
          multiply_band<1>(band, x.at(token), x.blocks, to);
        } else {
          multiply_band<kFewTokens>(band, x.at(token), x.blocks, to);
        }
      }
    });
  }
}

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
HWY_NOINLINE void multiply_panel(const PanelBlock* panel, int64_t blocks, const RoundedBlock* x,
                                 float* products) {
  constexpr int kPairs = kBlockPairs / kGroups;
  for (const PanelBlock* const end = panel + blocks; panel != end; ++panel, x += kPanelTokens) {
    HWY_UNROLL(1)
    for (std::size_t group = 0; group < kGroups; ++group) {
      PairSums sums[kPanelTokens][kPanelStrips];
      for (auto& of_token : sums) {
        for (PairSums& each : of_token) each.start(0);
      }
      HWY_UNROLL(16)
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

void multiply_by_panels(const TensorView& part, Range rows, const RoundedInput& x,
                        float* products) {
  const int64_t count = ceil_div(rows.size(), kPanelRows);
  const auto [memory] = cpu::helper_scratch(1)[0].arrays(
      count * kPanelBlocks * static_cast<int64_t>(sizeof(PanelBlock) / sizeof(float)));
  auto* const panels = reinterpret_cast<PanelBlock*>(memory);
  const Packing packing = packing_of(part.dtype);
  const auto multiply = packing.has_offset()    ? multiply_panel<1, true>
                        : packing.groups() == 2 ? multiply_panel<2, false>
                                                : multiply_panel<1, false>;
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

void round_tokens(const Linear& op, Range tokens, const float* norm_weight, const RoundedInput& x) {
  const auto [row] = cpu::task_scratch().arrays(op.x.shape[1]);
  for (int64_t token = tokens.begin; token < tokens.end; ++token) {
    if (token < x.tokens) load_input(op, token, norm_weight, row);
    RoundedBlock* to = x.at(token);
    const int64_t pitch = x.group_of(token).size();
    for (int64_t block = 0; block < x.blocks; ++block) {
      round_block(row + block * kBlockWidth, to[block * pitch]);
    }
  }
}

void linear(const Linear& op, int threads) {
  const int64_t width = op.x.shape[1];
  RoundedInput x{nullptr, op.x.shape[0], width / kBlockWidth};
  const int64_t tokens = x.padded_tokens();
  constexpr int64_t kBlockFloats = sizeof(RoundedBlock) / sizeof(float);
  const auto memory = cpu::call_scratch().arrays(width, tokens * x.blocks * kBlockFloats);
  float* norm_weight = memory[0];
  x.data = reinterpret_cast<RoundedBlock*>(memory[1]);
  if (op.norm) widen_vector(op.norm->weight, norm_weight);

  const int64_t share = x.is_for_panels() ? kPanelTokens : kFewTokens;
  cpu::parallel_for(threads, ceil_div(tokens, share), [&](int64_t task) HWY_ATTR {
    round_tokens(op, {task * share, std::min((task + 1) * share, tokens)}, norm_weight, x);
  });
  const auto multiply = [&](const Operand& part, Range rows, float* products) HWY_ATTR {
    std::fill_n(products, tokens * kTaskRows, 0.0F);
    (x.is_for_panels() ? multiply_by_panels : multiply_in_place)(host(part), rows, x, products);
  };
  // Threads that have only a few tasks each would end far apart.
  const bool is_short = !x.is_for_panels() && op.out.shape[1] < 8 * kTaskRows * threads;
  multiply_and_finish(op, is_quantized, threads, multiply, is_short ? kBandRows : kTaskRows);
}

void linear_in_turn(const Linear& op, int threads) {
  const int64_t outputs = op.out.shape[1];
  const auto products_with = [&](const Weight& weight) {
    Tensor products(DType::f32, {op.x.shape[0], round_up(outputs, kLanes)});
    run_on_cpu(Linear{.out = products.view().slice(1, 0, outputs),
                      .x = op.x,
                      .weight = weight,
                      .norm = op.norm},
               threads);
    return products;
  };
  const Tensor products = products_with(op.weight);
  const Tensor gates = products_with(op.gate);
  for (int64_t token = 0; token < op.x.shape[0]; ++token) {
    for (int64_t first = 0; first < outputs; first += kMaxTaskRows) {
      const Task task{0, {first, std::min(first + kMaxTaskRows, outputs)}, first, 0};
      const int64_t at = token * products.shape()[1] + first;
      finish(op, task, token, &products.values<float>()[at], &gates.values<float>()[at]);
    }
  }
}

}  // namespace
}  // namespace flashmoon::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flashmoon::ops {

HWY_EXPORT(linear);
HWY_EXPORT(linear_in_turn);

void linear_on_quantized(const Linear& op, int threads) {
  HWY_DYNAMIC_DISPATCH(linear)(op, threads);
}

void linear_with_unlike_gate(const Linear& op, int threads) {
  HWY_DYNAMIC_DISPATCH(linear_in_turn)(op, threads);
}

}  // namespace flashmoon::ops
#endif
