// AVX-512's bf16 dot product. Highway has it only in targets that would compile every kernel twice
// more.
#include "cpu/units/units.h"

#if defined(__x86_64__) && !defined(_MSC_VER)
#include <immintrin.h>

namespace flashmoon::cpu {
namespace {

constexpr int kDotLanes = 16;
// Two sums for each row: enough to hide the instruction's latency, with registers to spare.
constexpr int kDotRows = 8;

[[gnu::target("avx512f,avx512bf16")]] void multiply_by_dots(const Product& product) {
  const auto [slabs, panel, sums, pitch, rows, steps, accumulate] = product;
  for (int64_t first = 0; first < rows; first += kDotRows) {
    float* const c = sums + first * pitch;
    __m512 left[kDotRows];
    __m512 right[kDotRows];
#pragma GCC unroll 8
    for (int row = 0; row < kDotRows; ++row) {
      left[row] = accumulate ? _mm512_loadu_ps(c + row * pitch) : _mm512_setzero_ps();
      right[row] = accumulate ? _mm512_loadu_ps(c + row * pitch + kDotLanes) : _mm512_setzero_ps();
    }
    const Pair* b = panel;
    for (int64_t step = 0; step < steps; step += kSide) {
      const Pair* a = slabs.at(first, step);
      const Pair* const end = a + (steps - step < kSide ? ceil_div(steps - step, 2) : kSidePairs);
      for (; a != end; ++a, b += kSide) {
        const auto b_left = reinterpret_cast<__m512bh>(_mm512_loadu_ps(b));
        const auto b_right = reinterpret_cast<__m512bh>(_mm512_loadu_ps(b + kDotLanes));
#pragma GCC unroll 8
        for (int row = 0; row < kDotRows; ++row) {
          const auto pair = reinterpret_cast<__m512bh>(_mm512_set1_ps(a[row * kSidePairs]));
          left[row] = _mm512_dpbf16_ps(left[row], pair, b_left);
          right[row] = _mm512_dpbf16_ps(right[row], pair, b_right);
        }
      }
    }
#pragma GCC unroll 8
    for (int row = 0; row < kDotRows; ++row) {
      _mm512_storeu_ps(c + row * pitch, left[row]);
      _mm512_storeu_ps(c + row * pitch + kDotLanes, right[row]);
    }
  }
}

}  // namespace

std::optional<MatrixUnits> avx512_dot() {
  if (!__builtin_cpu_supports("avx512bf16")) return std::nullopt;
  // Intel's cores take at least twice as long over one as over a multiply-add.
  return MatrixUnits{"bf16 dot product", __builtin_cpu_is("intel") ? 1 : 2, multiply_by_dots};
}

}  // namespace flashmoon::cpu
#else
std::optional<flashmoon::cpu::MatrixUnits> flashmoon::cpu::avx512_dot() { return std::nullopt; }
#endif
