// Arm's bf16 dot product, on Linux. GCC 12 has its intrinsics only in files that are compiled for
// it throughout, so the instruction is spelt out.
#include "cpu/units/units.h"

#if defined(__aarch64__) && defined(__linux__)
#include <arm_neon.h>

#include "os/cpu_features.h"

namespace flashmoon::cpu {
namespace {

// Half of the registers hold a square of sums: four rows of four vectors.
constexpr int kQuad = 4;

/// Adds the products of four vectors of b with pair `kPair` of each row of a.
template <int kPair>
[[gnu::always_inline]] inline void add_dots(float32x4_t (&sums)[kQuad][kQuad],
                                            const float32x4_t (&a)[kQuad], const Pair* b) {
#pragma GCC unroll 4
  for (int vector = 0; vector < kQuad; ++vector) {
    const float32x4_t pairs = vld1q_f32(b + kPair * kSide + vector * kQuad);
#pragma GCC unroll 4
    for (int row = 0; row < kQuad; ++row) {
      asm(".arch armv8.2-a+bf16\n\tbfdot %0.4s, %1.8h, %2.2h[%c3]"
          : "+w"(sums[row][vector])
          : "w"(pairs), "w"(a[row]), "i"(kPair));
    }
  }
}

void multiply_square(const Product& product, int64_t first_row, int64_t first_column) {
  const auto c = [&](int row, int vector) {
    return product.c + (first_row + row) * product.c_pitch + first_column + vector * kQuad;
  };
  float32x4_t sums[kQuad][kQuad];
#pragma GCC unroll 16
  for (int i = 0; i < kQuad * kQuad; ++i) {
    sums[i / kQuad][i % kQuad] =
        product.accumulate ? vld1q_f32(c(i / kQuad, i % kQuad)) : vdupq_n_f32(0);
  }
  const Pair* b = product.b + first_column;
  for (int64_t step = 0; step < product.steps; step += 2 * kQuad, b += kQuad * kSide) {
    const Pair* top = product.a.at(first_row, step) + step % kSide / 2;
    const float32x4_t a[] = {vld1q_f32(top), vld1q_f32(top + kSidePairs),
                             vld1q_f32(top + 2 * kSidePairs), vld1q_f32(top + 3 * kSidePairs)};
    add_dots<0>(sums, a, b);
    add_dots<1>(sums, a, b);
    add_dots<2>(sums, a, b);
    add_dots<3>(sums, a, b);
  }
#pragma GCC unroll 16
  for (int i = 0; i < kQuad * kQuad; ++i) {
    vst1q_f32(c(i / kQuad, i % kQuad), sums[i / kQuad][i % kQuad]);
  }
}

void multiply_by_squares(const Product& product) {
  for (int64_t row = 0; row < product.rows; row += kQuad) {
    for (int64_t column = 0; column < kSide; column += kQuad * kQuad) {
      multiply_square(product, row, column);
    }
  }
}

}  // namespace

std::optional<MatrixUnits> neon_dot() {
  if (!os::has_arm_bf16()) return std::nullopt;
  return MatrixUnits{"bf16 dot product", 2, multiply_by_squares};
}

}  // namespace flashmoon::cpu
#else
std::optional<flashmoon::cpu::MatrixUnits> flashmoon::cpu::neon_dot() { return std::nullopt; }
#endif
