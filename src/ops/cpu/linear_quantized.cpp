// Linear on the CPU, for quantized weights.
//
// The weight's rows lie in the SIMD lanes, as a tile stores them. x is rounded to 16-bit integers,
// a scale to a block, and broadcast a pair at a time. Every instruction set multiplies such pairs
// and adds them in one step, at twice the rate of f32, and no horizontal sum is needed.
//
// A few tokens unpack the weight in registers, and read memory in order. Many go by
// level_panels-inl.h. Both give the same bits.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/linear_quantized.cpp"
#include <hwy/foreach_target.h>

#include "ops/cpu/level_panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::ops::HWY_NAMESPACE {
namespace {

constexpr int kUnrolledOctets = kUnrolls ? 4 : 1;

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
  constexpr unsigned kOctets = kBlockWidth / 8 / kGroups;
  // A fused multiply-add takes several cycles, so a lone token has two sums that take turns.
  constexpr bool kTakesTurns = kTokens == 1 && HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL;
  const Scaling scaling = strip.scaling(tile);
  HWY_UNROLL(2)
  for (int group = 0; group < kGroups; ++group) {
    PairSums sums[kTokens];
    [[maybe_unused]] Words other = hn::Zero(kWords);
    HWY_UNROLL(kUnrolledOctets)
    for (unsigned octet = group * kOctets; octet < (group + 1) * kOctets; ++octet) {
      HWY_UNROLL(4)
      for (unsigned i = 0; i < 4; ++i) {
        const Halves weights = strip.raised_levels(tile, 4 * octet + i);
        HWY_UNROLL(4)
        for (int t = 0; t < kTokens; ++t) {
          sums[t].add(weights, x[t].pairs[4 * octet + i]);
          if constexpr (kTokens > 1) keep_in_order(sums[t].first);
        }
        if constexpr (kTakesTurns) std::swap(sums[0].first, other);
      }
    }
    if constexpr (kTakesTurns) sums[0].first = hn::Add(sums[0].first, other);
    for (int t = 0; t < kTokens; ++t) {
      const int inputs = kGroups == 2 ? x[t].sums[group] : x[t].sums[0] + x[t].sums[1];
      totals[t] = sums[t].added_to(totals[t], group == 0 ? scaling.first : scaling.second, x[t],
                                   kPacking.zero() * inputs);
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
  multiply_and_finish(op, is_quantized, threads, multiply);
}

/// For a gate that is unlike its weight.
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
