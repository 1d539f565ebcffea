// The CPU kernel of each op. The op has been validated, and `threads` is at least 1.
#pragma once

#include <algorithm>

#include "core/quantized.h"
#include "cpu/matrix_units.h"
#include "ops/quantize.h"
#include "ops/recurrent.h"
#include "ops/sampling.h"

namespace flashmoon::ops {

void run_on_cpu(const Embed& op, int threads);
void run_on_cpu(const RmsNorm& op, int threads);
void run_on_cpu(const Rope& op, int threads);
void run_on_cpu(const SiluMultiply& op, int threads);
void run_on_cpu(const Add& op, int threads);
void run_on_cpu(const SampleRows& op, int threads);
void run_on_cpu(const GatedDelta& op, int threads);

inline void run_on_cpu(const Sample& op, int threads) {
  run_as_rows(op, [&](const SampleRows& rows) { run_on_cpu(rows, threads); });
}

/// Each writes the outputs of the weight's parts of its kind.
void linear_on_floats(const Linear& op, int threads);
void linear_on_quantized(const Linear& op, int threads);

/// Takes the products with the weight and with the gate one after the other.
void linear_with_unlike_gate(const Linear& op, int threads);

/// Whether the op allows them, the CPU has them, and they would be faster.
bool suits_matrix_units(const Linear& op);
/// Writes all the outputs.
void linear_on_matrix_units(const Linear& op, int threads);

inline void run_on_cpu(const Linear& op, int threads) {
  if constexpr (cpu::kMayHaveMatrixUnits) {
    if (suits_matrix_units(op)) return linear_on_matrix_units(op, threads);
  }
  if (has_unlike_gate(op)) return linear_with_unlike_gate(op, threads);
  if (!std::ranges::all_of(op.weight, is_quantized, &Operand::dtype)) linear_on_floats(op, threads);
  if (std::ranges::any_of(op.weight, is_quantized, &Operand::dtype))
    linear_on_quantized(op, threads);
}

}  // namespace flashmoon::ops
