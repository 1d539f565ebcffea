// The CPU kernels, and the unit of work that the scheduler hands them.
#pragma once

#include <cmath>

#include "attention/cpu/mask_summary.h"
#include "attention/problem.h"
#include "cpu/matrix_units.h"

namespace flashmoon::attn {

/// Online-softmax states of a task's rows, kept apart when the keys are split among tasks.
/// Each is the running maximum, the sum of e^(score - maximum), and DV values weighted likewise.
struct Partials {
  static constexpr int64_t kMax = 0;
  static constexpr int64_t kSum = 1;
  static constexpr int64_t kValues = 16;

  float* data = nullptr;  ///< Null when the keys are not split.
  int64_t row_pitch = 0;
  int64_t split_pitch = 0;
  int64_t head_pitch = 0;
  int64_t first_row = 0;

  Partials of_head(int64_t index) const {
    Partials own = *this;
    own.data += index * head_pitch;
    return own;
  }

  float* of(int64_t packed_row, int64_t split = 0) const {
    return data + (packed_row - first_row) * row_pitch + split * split_pitch;
  }
};

/// Some packed rows of one KV head of a sequence, against some of its keys.
struct Task {
  Sequence sequence;
  int64_t kv_head = 0;
  Range rows;
  Range keys;
  /// Null without a mask.
  const MaskSummary* mask = nullptr;
  Partials partials;
  /// `attend_decode` may take the next few KV heads too, a block of keys at a time.
  int64_t kv_heads = 1;

  Task of_head(int64_t index) const {
    return {sequence, kv_head + index, rows, keys, mask, partials.of_head(index)};
  }

  int64_t head_of(const Problem& problem, int64_t row) const {
    return kv_head * problem.group() + row % problem.group();
  }

  /// Narrows some keys to those that any of these rows needs, by their bounds and the mask.
  MaskSummary::Sight sight_of(const Problem& problem, Range some_rows, Range some_keys) const {
    const Range in_bounds = some_keys & problem.keys_of_any(some_rows, sequence);
    if (mask == nullptr) return {in_bounds, in_bounds};
    return mask->sight_of(sequence, kv_head, some_rows, in_bounds);
  }
};

/// The address of a packed row's part of q, out or lse.
template <class Pointer>
Pointer row_address(const BasicView<Pointer>& view, const Problem& problem, const Task& task,
                    int64_t row) {
  return address_of(view, task.sequence.q_entry, task.head_of(problem, row),
                    task.sequence.first_query + row / problem.group());
}

/// Whether the call may use `cpu::matrix_units()`. They would spoil the last three bits of an f16.
inline bool may_round_to_bf16([[maybe_unused]] const HostCall& call) {
  if constexpr (cpu::kMayHaveMatrixUnits) {
    return call.precision != Precision::exact && call.out.dtype != DType::f16 &&
           !call.has_tiny_scale() && cpu::matrix_units() != nullptr;
  }
  return false;
}

/// The scale is a power of two times a `rest` from 1 to 2. Only the first can go into a query that
/// is a bf16 without rounding it again.
struct SplitScale {
  explicit SplitScale(double scale) {
    int exponent = 0;
    const double fraction = std::frexp(scale, &exponent);
    if (scale == 0) return;
    rest = static_cast<float>(2 * std::abs(fraction));
    power = static_cast<float>(std::copysign(std::ldexp(0.5, exponent), scale));
  }

  float power = 0;
  float rest = 1;
};

/// The rows that `attend_prefill` works on at once on this CPU. Fewer leave SIMD lanes idle.
int64_t prefill_panel_rows();

/// For many rows: queries lie in the SIMD lanes.
void attend_prefill(const HostCall& call, const Task& task);

/// The same in bf16, on `cpu::matrix_units()`, in panels of `cpu::kSide` rows.
void attend_on_matrix_units(const HostCall& call, const Task& task);

/// For a few rows: the depth lies in the SIMD lanes. It has no dropout.
void attend_decode(const HostCall& call, const Task& task);

/// Does what a kernel would for the task, from the partials of the `splits` that shared its keys.
void merge_splits(const HostCall& call, const Task& task, const Partials& partials, int64_t splits);

/// Cuts the call into tasks and runs them.
void run_on_cpu(const HostCall& call, const Tuning& tuning = {});

}  // namespace flashmoon::attn
