// Vector loads, stores and maths that every CPU kernel uses. Highway compiles this file once for
// each instruction set, hence the toggling include guard.
#if defined(FLASHMOON_CPU_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLASHMOON_CPU_SIMD_INL_H
#undef FLASHMOON_CPU_SIMD_INL_H
#else
#define FLASHMOON_CPU_SIMD_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <limits>
#include <numbers>

#include "core/arithmetic.h"
#include "core/element.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vec = hn::Vec<Floats>;
inline constexpr Floats kFloats;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);

using Quads = hn::FixedTag<float, 4>;
inline constexpr Quads kQuads;

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kLowest = std::numeric_limits<float>::lowest();

HWY_INLINE Vec splat(float value) { return hn::Set(kFloats, value); }

/// a · b + c, fused where that is faster. Highway does not use wasm's relaxed SIMD.
HWY_INLINE Vec mul_add(Vec a, Vec b, Vec c) {
#ifdef __wasm_relaxed_simd__
  return Vec{__builtin_wasm_relaxed_madd_f32x4(a.raw, b.raw, c.raw)};
#else
  return hn::MulAdd(a, b, c);
#endif
}

#ifdef __wasm_relaxed_simd__
inline constexpr bool kFuses = true;
#else
inline constexpr bool kFuses = HWY_NATIVE_FMA;
#endif

HWY_INLINE Vec load(const float* from) { return hn::LoadU(kFloats, from); }

/// 16-bit floats move as bytes, since a file may hold them at an odd address.
inline constexpr hn::Repartition<std::uint8_t, hn::Rebind<std::uint16_t, Floats>> kHalfBytes;

template <class Half>
HWY_INLINE Vec promote(const Half* from) {
  const auto bytes = hn::LoadU(kHalfBytes, reinterpret_cast<const std::uint8_t*>(from));
  return hn::PromoteTo(kFloats, hn::BitCast(hn::Rebind<Half, Floats>(), bytes));
}

HWY_INLINE Vec load(const hwy::bfloat16_t* from) { return promote(from); }

HWY_INLINE Vec load(const hwy::float16_t* from) {
  const Vec wide = promote(from);
  if constexpr (HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2)) return wide;
  // Highway's emulation reads an infinity as 65536 and a NaN as something larger.
  const Vec beyond = hn::Sub(hn::Abs(wide), splat(65536));
  const Vec special = hn::IfThenElse(hn::Eq(beyond, splat(0)), splat(kInfinity), hn::NaN(kFloats));
  return hn::IfThenElse(hn::Lt(beyond, splat(0)), wide, hn::CopySign(special, wide));
}

HWY_INLINE Vec load(const std::int8_t* from) {
  const auto bytes = hn::LoadU(hn::Rebind<std::int8_t, Floats>(), from);
  return hn::ConvertTo(kFloats, hn::PromoteTo(hn::RebindToSigned<Floats>(), bytes));
}

HWY_INLINE void store(Vec values, float* to) { hn::StoreU(values, kFloats, to); }

template <class Half>
HWY_INLINE void store(Vec values, Half* to) {
  const auto halves = hn::DemoteTo(hn::Rebind<Half, Floats>(), values);
  hn::StoreU(hn::BitCast(kHalfBytes, halves), kHalfBytes, reinterpret_cast<std::uint8_t*>(to));
}

/// Calls `function` with `data` as a pointer to its element type: f32, f16 or bf16.
template <class Void, class Function>
HWY_INLINE void with_type(Void* data, DType dtype, const Function& function) {
  constexpr bool kConst = std::is_const_v<Void>;
  using F32 = std::conditional_t<kConst, const float, float>;
  using F16 = std::conditional_t<kConst, const hwy::float16_t, hwy::float16_t>;
  using BF16 = std::conditional_t<kConst, const hwy::bfloat16_t, hwy::bfloat16_t>;
  if (dtype == DType::f32) {
    function(static_cast<F32*>(data));
  } else if (dtype == DType::f16) {
    function(static_cast<F16*>(data));
  } else {
    function(static_cast<BF16*>(data));
  }
}

/// to[i] = factor · from[i · step] for i < count, then zeros up to a whole vector.
template <class T>
HWY_INLINE void widen(const T* from, int64_t step, int64_t count, float* to, float factor) {
  const int64_t whole = step == 1 ? round_down(count, kLanes) : 0;
  for (int64_t i = 0; i < whole; i += kLanes) store(hn::Mul(load(from + i), splat(factor)), to + i);
  for (int64_t i = whole; i < count; i += kLanes) {
    T gathered[kLanes] = {};
    for (int64_t lane = 0; lane < std::min(kLanes, count - i); ++lane) {
      hwy::CopyBytes(from + (i + lane) * step, gathered + lane, sizeof(T));
    }
    store(hn::Mul(load(gathered), splat(factor)), to + i);
  }
}

HWY_INLINE void widen(const void* from, DType dtype, int64_t step, int64_t count, float* to,
                      float factor = 1) {
  with_type(from, dtype,
            [&](const auto* typed) HWY_ATTR { widen(typed, step, count, to, factor); });
}

/// to[i · step] = factor · from[i] for i < count. Reads `from` up to a whole vector.
template <class T>
HWY_INLINE void narrow(const float* from, int64_t count, T* to, int64_t step, float factor) {
  const int64_t whole = step == 1 ? round_down(count, kLanes) : 0;
  for (int64_t i = 0; i < whole; i += kLanes) store(hn::Mul(load(from + i), splat(factor)), to + i);
  for (int64_t i = whole; i < count; i += kLanes) {
    T rounded[kLanes];
    store(hn::Mul(load(from + i), splat(factor)), rounded);
    for (int64_t lane = 0; lane < std::min(kLanes, count - i); ++lane) {
      hwy::CopyBytes(rounded + lane, to + (i + lane) * step, sizeof(T));
    }
  }
}

HWY_INLINE void narrow(const float* from, int64_t count, void* to, DType dtype, int64_t step,
                       float factor = 1) {
  with_type(to, dtype, [&](auto* typed) HWY_ATTR { narrow(from, count, typed, step, factor); });
}

/// to[column][row] = row_at(row)[column], for a square of kLanes.
HWY_INLINE void transpose_square(const auto& row_at, float* to, int64_t to_pitch) {
  Vec rows[kLanes];
  HWY_UNROLL(16)
  for (int i = 0; i < kLanes; ++i) rows[i] = row_at(i);
  // Each round of interleaving turns the bits of a value's index by one place.
  HWY_UNROLL(4)
  for (int round = 1; round < kLanes; round *= 2) {
    Vec mixed[kLanes];
    HWY_UNROLL(8)
    for (int i = 0; i < kLanes; i += 2) {
      mixed[i] = hn::InterleaveWholeLower(kFloats, rows[i / 2], rows[(kLanes + i) / 2]);
      mixed[i + 1] = hn::InterleaveWholeUpper(kFloats, rows[i / 2], rows[(kLanes + i) / 2]);
    }
    std::copy_n(mixed, kLanes, rows);
  }
  HWY_UNROLL(16)
  for (int i = 0; i < kLanes; ++i) store(rows[i], to + i * to_pitch);
}

/// to[column][row] = from[row][column], with both counts rounded up to a multiple of 4.
HWY_INLINE void transpose_quads(const float* from, int64_t from_pitch, int64_t rows,
                                int64_t columns, float* to, int64_t to_pitch) {
  for (int64_t row = 0; row < rows; row += 4) {
    for (int64_t column = 0; column < columns; column += 4) {
      const float* in = from + row * from_pitch + column;
      float* out = to + column * to_pitch + row;
      const auto r0 = hn::LoadU(kQuads, in);
      const auto r1 = hn::LoadU(kQuads, in + from_pitch);
      const auto r2 = hn::LoadU(kQuads, in + 2 * from_pitch);
      const auto r3 = hn::LoadU(kQuads, in + 3 * from_pitch);
      const auto low02 = hn::InterleaveLower(kQuads, r0, r2);
      const auto low13 = hn::InterleaveLower(kQuads, r1, r3);
      const auto high02 = hn::InterleaveUpper(kQuads, r0, r2);
      const auto high13 = hn::InterleaveUpper(kQuads, r1, r3);
      hn::StoreU(hn::InterleaveLower(kQuads, low02, low13), kQuads, out);
      hn::StoreU(hn::InterleaveUpper(kQuads, low02, low13), kQuads, out + to_pitch);
      hn::StoreU(hn::InterleaveLower(kQuads, high02, high13), kQuads, out + 2 * to_pitch);
      hn::StoreU(hn::InterleaveUpper(kQuads, high02, high13), kQuads, out + 3 * to_pitch);
    }
  }
}

/// The same, in whole vectors as far as they go.
HWY_INLINE void transpose(const float* from, int64_t from_pitch, int64_t rows, int64_t columns,
                          float* to, int64_t to_pitch) {
  const bool is_wide = kLanes >= 16 && rows % kLanes == 0;
  const int64_t whole = is_wide ? round_down(columns, kLanes) : 0;
  for (int64_t column = 0; column < whole; column += kLanes) {
    for (int64_t row = 0; row < rows; row += kLanes) {
      transpose_square([&](int i) HWY_ATTR { return load(from + (row + i) * from_pitch + column); },
                       to + column * to_pitch + row, to_pitch);
    }
  }
  transpose_quads(from + whole, from_pitch, rows, columns - whole, to + whole * to_pitch, to_pitch);
}

template <class Tag>
HWY_INLINE hn::Vec<Quads> fold_to_quad(Tag /*tag*/, hn::Vec<Tag> values) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return values;
  } else {
    const hn::Half<Tag> half;
    return fold_to_quad(half, hn::Add(hn::LowerHalf(half, values), hn::UpperHalf(half, values)));
  }
}

/// The horizontal sums of four vectors, for about the price of one.
HWY_INLINE hn::Vec<Quads> sums_of(Vec a, Vec b, Vec c, Vec d) {
  const auto pair = [](Vec x, Vec y) HWY_ATTR {
    return hn::Add(hn::InterleaveLower(kFloats, x, y), hn::InterleaveUpper(kFloats, x, y));
  };
  return fold_to_quad(kFloats, pair(pair(a, c), pair(b, d)));
}

/// `splat` for a literal in a hot loop. V8 would build such a vector anew in each round.
HWY_INLINE Vec constant(float value) {
#if HWY_ARCH_WASM
  asm("" : "+r"(value));
#endif
  return splat(value);
}

/// Near 0, `exp_nonpositive` is right to 3e-7 or to 3e-6, relative.
enum class Digits : std::uint8_t { six, five };

/// e^(x · unit) for x <= 0. Exactly 1 at 0, exactly 0 below e^-80 (which keeps slow subnormals out
/// of the products that follow), and NaN for NaN.
template <Digits kDigits = Digits::six>
HWY_INLINE Vec exp_nonpositive(Vec x, float unit = 1) {
  // It is 2^n · 2^f, n whole and |f| <= 1/2. Adding kRound rounds, and leaves the exponent field
  // of 2^n in the low bits.
  constexpr float kRound = 0x1.8p23F + 127;
  const Vec log2e = constant(std::numbers::log2e_v<float> * unit);
  const Vec rounded = mul_add(x, log2e, constant(kRound));
  const Vec f = hn::MulSub(x, log2e, hn::Sub(rounded, constant(kRound)));
  const auto exponent = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), rounded));
  // The minimax polynomials for 2^f in relative error, with their constant terms held at 1.
  Vec power;
  if constexpr (kDigits == Digits::six) {
    power = mul_add(constant(0.00132647272F), f, constant(0.00967151281F));
    power = mul_add(power, f, constant(0.0555073374F));
    power = mul_add(power, f, constant(0.240222421F));
    power = mul_add(power, f, constant(0.693146978F));
  } else {
    power = mul_add(constant(0.00958285536F), f, constant(0.0559064367F));
    power = mul_add(power, f, constant(0.240240986F));
    power = mul_add(power, f, constant(0.693124192F));
  }
  power = mul_add(power, f, constant(1));
  return hn::IfThenZeroElse(hn::Lt(x, constant(-80 / unit)),
                            hn::Mul(power, hn::BitCast(kFloats, exponent)));
}

}  // namespace flashmoon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
