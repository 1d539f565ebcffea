// The CPU kernel of each op. The op has been validated, and `threads` is at least 1.
#pragma once

#include <algorithm>

#include "core/quantized.h"
#include "cpu/matrix_units.h"
#include "cpu/parallel.h"
#include "ops/in_place.h"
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
void run_on_cpu(const AddNormed& op, int threads);
void run_on_cpu(const NormHeads& op, int threads);
void run_on_cpu(const Gate& op, int threads);
void run_on_cpu(const Scale& op, int threads);

/// Shares out the rows of an op that treats each on its own.
template <class RowOp>
void over_rows(void (*kernel)(const RowOp&, Range), const RowOp& op, int threads) {
  constexpr int64_t kElementsPerTask = 16384;
  const int64_t rows = op.out.shape[0];
  const int64_t step = ceil_div(kElementsPerTask * rows, op.out.elements());
  cpu::parallel_for(threads, ceil_div(rows, step), [&](int64_t task) {
    kernel(op, {task * step, std::min(rows, (task + 1) * step)});
  });
}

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
