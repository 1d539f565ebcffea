// The CPU kernels, and the unit of work that the scheduler hands them.
#pragma once

#include "attention/problem.h"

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
  int64_t first_row = 0;

  float* of(int64_t packed_row, int64_t split = 0) const {
    return data + (packed_row - first_row) * row_pitch + split * split_pitch;
  }
};

/// Some packed rows of one KV head, against some of its keys.
struct Task {
  int64_t batch = 0;
  int64_t kv_head = 0;
  int64_t length = 0;
  Range rows;
  Range keys;
  Partials partials;
};

/// The address of a packed row's part of q, out, lse or the mask.
template <class Pointer>
Pointer row_address(const BasicView<Pointer>& view, const Problem& problem, const Task& task,
                    int64_t row, int64_t column = 0) {
  const int64_t group = problem.group();
  return address_of(view, task.batch, task.kv_head * group + row % group, row / group, column);
}

/// The rows that `attend_prefill` works on at once on this CPU. Fewer leave SIMD lanes idle.
int64_t prefill_panel_rows();

/// For many rows: queries lie in the SIMD lanes.
void attend_prefill(const HostCall& call, const Task& task);

/// The same in bf16, on `cpu::matrix_units()`, in panels of `cpu::kSide` rows.
void attend_on_matrix_units(const HostCall& call, const Task& task);

/// For a few rows: the depth lies in the SIMD lanes.
void attend_decode(const HostCall& call, const Task& task);

/// Does what a kernel would for the task, from the partials of the `splits` that shared its keys.
void merge_splits(const HostCall& call, const Task& task, const Partials& partials, int64_t splits);

/// Cuts the call into tasks and runs them.
void run_on_cpu(const HostCall& call, const Tuning& tuning = {});

}  // namespace flashmoon::attn
