// Linear on the CPU, for weights of q8 and q4.
//
// The weight's rows lie in the SIMD lanes, as a tile stores them; a strip is one vector's worth.
// x is rounded to 16-bit integers, a scale to a block, and broadcast a pair at a time. Every
// instruction set multiplies such pairs and adds them in one step, at twice the rate of f32, and no
// horizontal sum is needed. One token takes a band's strips together, and so reads memory in order;
// several tokens take one strip together, and share its unpacking.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/linear_quantized.cpp"
#include <hwy/foreach_target.h>

#include "ops/cpu/linear-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::ops::HWY_NAMESPACE {
namespace {

constexpr hn::Repartition<std::int16_t, Floats> kHalves;
using Halves = hn::Vec<decltype(kHalves)>;
using Words = hn::Vec<decltype(kWords)>;

// Each token's sums take a register.
constexpr int kMostTokens = kManyRegisters ? 12 : 8;

// With few registers, unrolled products are reordered until they spill.
constexpr int kUnrolledWords = kManyRegisters ? 8 : 1;

struct RoundedBlock {
  std::int32_t pairs[kBlockWidth / 2];
  float scale;
};

/// Tokens go in groups: as many of kMostTokens as there are, then of 4, then of 1. A group lies as
/// [blocks][its tokens].
struct RoundedInput {
  RoundedBlock* data;
  int64_t tokens;
  int64_t blocks;

  Range group_of(int64_t token) const {
    const int64_t size = token < round_down(tokens, kMostTokens) ? kMostTokens
                         : token < round_down(tokens, 4)         ? 4
                                                                 : 1;
    return {round_down(token, size), round_down(token, size) + size};
  }

  RoundedBlock& at(int64_t token, int64_t block) const {
    const Range group = group_of(token);
    return data[group.begin * blocks + block * group.size() + token - group.begin];
  }
};

void round_block(const float* x, RoundedBlock& to) {
  // The floor keeps the scale's inverse finite.
  to.scale = std::max(largest_magnitude(x), 1e-30F) / INT16_MAX;
  const hn::Rebind<std::int16_t, Floats> narrow;
  std::int16_t values[kBlockWidth];
  for (int64_t i = 0; i < kBlockWidth; i += kLanes) {
    const Words rounded = hn::NearestInt(hn::Mul(load(x + i), splat(1 / to.scale)));
    hn::StoreU(hn::DemoteTo(narrow, rounded), narrow, values + i);
  }
  hwy::CopySameSize(&values, &to.pairs);
}

/// Asks for what a stream will reach in two pages to come to the second-level cache. Requests for
/// the first crowd out the loads themselves.
HWY_INLINE void stream_ahead([[maybe_unused]] const void* now) {
#if HWY_COMPILER_GCC
  __builtin_prefetch(static_cast<const std::byte*>(now) + 8192, 0, 2);
#endif
}

/// One pair of values from each lane's word, with their signs.
template <int kBits>
HWY_INLINE Halves unpack(const std::uint32_t* words, int pair) {
  const Halves packed = hn::BitCast(kHalves, hn::LoadU(hn::RebindToUnsigned<Floats>(), words));
  return hn::ShiftRight<16 - kBits>(hn::ShiftLeftSame(packed, 16 - kBits * (pair + 1)));
}

/// products [kTokens][kTaskRows] = a group of x · kStrips strips of a band, from row `first`.
template <int kTokens, int kStrips, int kBits>
HWY_INLINE void multiply_strips(const Tile<kBits>* tile, std::ptrdiff_t first,
                                const RoundedBlock* x, int64_t blocks, float* products) {
  constexpr int kPairs = Tile<kBits>::kPerWord / 2;
  Vec totals[kStrips][kTokens];
  for (auto& of_strip : totals) std::fill_n(of_strip, kTokens, splat(0));
  for (const Tile<kBits>* const end = tile + blocks; tile != end; ++tile, x += kTokens) {
    // Unpacking 4 bits leaves the processor too little room to look ahead by itself.
    if constexpr (kTokens == 1 && kBits == 4) {
      for (const auto& line : tile->words) stream_ahead(line);
      stream_ahead(tile->scales);
    }
    HWY_UNROLL(4)
    for (int strip = 0; strip < kStrips; ++strip) {
      const std::ptrdiff_t row = first + strip * kLanes;
      // Only Arm uses the second sum.
      Words sums[kTokens][2];
      for (auto& both : sums) both[0] = both[1] = hn::Zero(kWords);
      HWY_UNROLL(kUnrolledWords)
      for (int word = 0; word < kBits; ++word) {
        HWY_UNROLL(4)
        for (int pair = 0; pair < kPairs; ++pair) {
          const Halves weights = unpack<kBits>(&tile->words[word][row], pair);
          HWY_UNROLL(12)
          for (int t = 0; t < kTokens; ++t) {
            const Words inputs = hn::Set(kWords, x[t].pairs[word * kPairs + pair]);
            sums[t][0] = hn::ReorderWidenMulAccumulate(
                kWords, weights, hn::BitCast(kHalves, inputs), sums[t][0], sums[t][1]);
          }
        }
      }
      const Vec scales = load_scales(&tile->scales[row]);
      HWY_UNROLL(12)
      for (int t = 0; t < kTokens; ++t) {
        const Vec sum = hn::ConvertTo(kFloats, hn::RearrangeToOddPlusEven(sums[t][0], sums[t][1]));
        totals[strip][t] = mul_add(sum, hn::Mul(scales, splat(x[t].scale)), totals[strip][t]);
      }
    }
  }
  for (int strip = 0; strip < kStrips; ++strip) {
    for (int t = 0; t < kTokens; ++t)
      store(totals[strip][t], products + t * kTaskRows + strip * kLanes);
  }
}

template <int kTokens, int kBits>
HWY_NOINLINE void multiply_group(const Tile<kBits>* tiles, int64_t rows, const RoundedBlock* x,
                                 int64_t blocks, float* products) {
  constexpr int kStrips = kTokens == 1 ? kBandRows / kLanes : 1;
  for (int64_t row = 0; row < rows; row += kStrips * kLanes) {
    multiply_strips<kTokens, kStrips>(tiles + row / kBandRows * blocks, row % kBandRows, x, blocks,
                                      products + row);
  }
}

/// products [tokens][kTaskRows] = x · rows of the part.
void multiply_rows(const Operand& part, Range rows, const RoundedInput& x, float* products) {
  with_band(TensorView(host(part)), rows.begin / kBandRows, [&](const auto* tiles) HWY_ATTR {
    for (int64_t token = 0; token < x.tokens; token = x.group_of(token).end) {
      const int64_t size = x.group_of(token).size();
      float* to = products + token * kTaskRows;
      if (size == kMostTokens) {
        multiply_group<kMostTokens>(tiles, rows.size(), &x.at(token, 0), x.blocks, to);
      } else if (size == 4) {
        multiply_group<4>(tiles, rows.size(), &x.at(token, 0), x.blocks, to);
      } else {
        multiply_group<1>(tiles, rows.size(), &x.at(token, 0), x.blocks, to);
      }
    }
  });
}

void linear(const Linear& op, int threads) {
  const int64_t tokens = op.x.shape[0];
  const int64_t width = op.x.shape[1];
  const int64_t blocks = width / kBlockWidth;
  constexpr int64_t kBlockFloats = sizeof(RoundedBlock) / sizeof(float);
  const auto memory = cpu::call_scratch().arrays(width, tokens * blocks * kBlockFloats);
  float* norm_weight = memory[0];
  if (op.norm) widen_vector(op.norm->weight, norm_weight);

  const RoundedInput x{reinterpret_cast<RoundedBlock*>(memory[1]), tokens, blocks};
  cpu::parallel_for(threads, ceil_div(tokens, kMostTokens), [&](int64_t group) HWY_ATTR {
    const auto [row] = cpu::task_scratch().arrays(width);
    for (int64_t t = group * kMostTokens; t < std::min((group + 1) * kMostTokens, tokens); ++t) {
      load_input(op, t, norm_weight, row);
      for (int64_t block = 0; block < blocks; ++block)
        round_block(row + block * kBlockWidth, x.at(t, block));
    }
  });
  multiply_and_finish(op, is_quantized, threads,
                      [&](const Operand& part, Range rows, float* products)
                          HWY_ATTR { multiply_rows(part, rows, x, products); });
}

}  // namespace
}  // namespace flashmoon::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flashmoon::ops {

HWY_EXPORT(linear);

void linear_on_quantized(const Linear& op, int threads) {
  HWY_DYNAMIC_DISPATCH(linear)(op, threads);
}

}  // namespace flashmoon::ops
#endif
