// Rounds a matrix to q8 or q4. Each operation is in f32 and in the order of GGUF's definition, so
// the values and scales are the same to the bit. Clamping the product also keeps a compiler from
// fusing it with the addition, which would round ties differently.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/quantize.cpp"
#include "ops/quantize.h"

#include <hwy/foreach_target.h>

#include <atomic>

#include "ops/block.h"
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

/// The codes. q8 rounds halves away from zero, and q4 upwards.
template <int kBits>
HWY_INLINE auto rounded(Vec scaled) {
  if constexpr (kBits == 8) {
    const Vec nearly_half = hn::CopySignToAbs(splat(0x1.fffffep-2F), scaled);
    const auto level = hn::ConvertTo(kWords, hn::Add(hn::Min(scaled, splat(127)), nearly_half));
    return hn::Add(level, hn::Set(kWords, 128));
  } else {
    return hn::ConvertTo(kWords, hn::Add(hn::Min(scaled, splat(7)), splat(8.5F)));
  }
}

/// Whether the scale is finite.
template <DType kType>
bool quantize_block(const float* values, std::byte* band, int64_t block, int64_t row) {
  constexpr Packing kPacking = packing_of(kType);
  const float scale = scale_of<kPacking.bits>(values);
  const hn::Rebind<std::uint8_t, Floats> bytes;
  CodeBlock codes{.head = hwy::BitCastScalar<std::uint16_t>(hwy::F16FromF32(scale))};
  for (int64_t i = 0; i < kBlockWidth; i += kLanes) {
    const Vec scaled = hn::Mul(load(values + i), splat(scale != 0 ? 1 / scale : 0));
    hn::StoreU(hn::DemoteTo(bytes, rounded<kPacking.bits>(scaled)), bytes,
               reinterpret_cast<std::uint8_t*>(codes.quads.data()) + i);
  }
  write_block<kPacking>(codes, band, block, row);
  constexpr float kRoundsToInfinity = 65520;
  return std::abs(scale) < kRoundsToInfinity;
}

bool quantize_band(const MutableTensorView& to, const TensorView& from, int64_t band) {
  const int64_t width = from.shape[1];
  const auto [values] = cpu::task_scratch().arrays(width);
  const auto quantize =
      to.dtype == DType::q8 ? quantize_block<DType::q8> : quantize_block<DType::q4>;
  std::byte* start = start_of_band(to, band);
  bool finite = true;
  for (int64_t row = 0; row < std::min(kBandRows, from.shape[0] - band * kBandRows); ++row) {
    widen(address_of(from, band * kBandRows + row), from.dtype, from.strides[1], width, values);
    for (int64_t block = 0; block < width / kBlockWidth; ++block) {
      finite &= quantize(values + block * kBlockWidth, start, block, row);
    }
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
