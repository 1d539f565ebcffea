// Rounds a matrix to q8 or q4. Each operation is in f32 and in the order of GGUF's definition, so
// the values and scales are the same to the bit. Clamping the product also keeps a compiler from
// fusing it with the addition, which would round ties differently.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/quantize.cpp"
#include "ops/quantize.h"

#include <hwy/foreach_target.h>

#include <atomic>

#include "ops/cpu/maths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::ops::HWY_NAMESPACE {
namespace {

/// q8 puts the largest magnitude at ±127. q4 puts the first value of that magnitude at -8.
template <int kBits>
float scale_of(const float* block) {
  const float largest = largest_magnitude(block);
  if (kBits == 8 || !(largest > 0)) return largest / 127;
  bool positive = false;
  bool negative = false;
  for (int64_t i = 0; i < kBlockWidth; i += kLanes) {
    positive |= !hn::AllFalse(kFloats, hn::Eq(load(block + i), splat(largest)));
    negative |= !hn::AllFalse(kFloats, hn::Eq(load(block + i), splat(-largest)));
  }
  if (positive != negative) return largest / (positive ? -8.0F : 8.0F);
  while (std::abs(*block) != largest) ++block;
  return *block / -8;
}

/// q8 rounds halves away from zero, and q4 upwards.
template <int kBits>
HWY_INLINE auto rounded(Vec scaled) {
  if constexpr (kBits == 8) {
    const Vec nearly_half = hn::CopySignToAbs(splat(0x1.fffffep-2F), scaled);
    return hn::ConvertTo(kWords, hn::Add(hn::Min(scaled, splat(127)), nearly_half));
  } else {
    const Vec raised = hn::Add(hn::Min(scaled, splat(7)), splat(8.5F));
    return hn::Sub(hn::ConvertTo(kWords, raised), hn::Set(kWords, 8));
  }
}

/// Whether the scale is finite.
template <int kBits>
bool quantize_block(const float* block, Tile<kBits>& tile, int64_t row) {
  const float scale = scale_of<kBits>(block);
  tile.scales[row] = hwy::BitCastScalar<std::uint16_t>(hwy::F16FromF32(scale));
  std::int32_t values[kBlockWidth];
  for (int64_t i = 0; i < kBlockWidth; i += kLanes) {
    const Vec scaled = hn::Mul(load(block + i), splat(scale != 0 ? 1 / scale : 0));
    hn::StoreU(hn::And(rounded<kBits>(scaled), hn::Set(kWords, (1 << kBits) - 1)), kWords,
               values + i);
  }
  for (const std::int32_t* value = values; auto& words : tile.words) {
    std::uint32_t word = 0;
    for (int i = 0; i < Tile<kBits>::kPerWord; ++i) {
      word |= static_cast<std::uint32_t>(*value++) << Tile<kBits>::shift_of(i);
    }
    words[row] = word;
  }
  constexpr float kRoundsToInfinity = 65520;
  return std::abs(scale) < kRoundsToInfinity;
}

bool quantize_band(const MutableTensorView& to, const TensorView& from, int64_t band) {
  const int64_t width = from.shape[1];
  const auto [values] = cpu::task_scratch().arrays(width);
  bool finite = true;
  for (int64_t row = 0; row < std::min(kBandRows, from.shape[0] - band * kBandRows); ++row) {
    widen(address_of(from, band * kBandRows + row), from.dtype, from.strides[1], width, values);
    with_band(to, band, [&, block = values](auto* tiles) HWY_ATTR {
      for (int64_t column = 0; column < width; column += kBlockWidth) {
        finite &= quantize_block(block + column, *tiles++, row);
      }
    });
  }
  return finite;
}

}  // namespace
}  // namespace flashmoon::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flashmoon::ops {

HWY_EXPORT(quantize_band);

bool quantize_on_cpu(const MutableTensorView& to, const TensorView& from, int threads) {
  std::atomic<bool> finite = true;
  cpu::parallel_for(threads, ceil_div(from.shape[0], kBandRows), [&](int64_t band) {
    if (!HWY_DYNAMIC_DISPATCH(quantize_band)(to, from, band)) finite = false;
  });
  return finite;
}

}  // namespace flashmoon::ops
#endif
