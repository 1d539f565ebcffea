// The CPU's backward kernels, and the unit of work that the scheduler hands them.
#pragma once

#include "attention/backward/call.h"
#include "attention/cpu/kernels.h"

namespace flashmoon::attn {

/// How a kernel lays out its f32 sums of gradients:
///
///   dq          [panels of `width` packed rows][depth_rows][width]
///   dk and dv   [blocks of keys][strips of `width` columns: dk's, then dv's][block_keys][width]
struct SumsLayout {
  int64_t width = 0;
  int64_t depth_rows = 0;
  int64_t block_keys = 0;
  int64_t key_strips = 0;
  int64_t value_strips = 0;
  /// What is left of the scale for the sums of dk.
  float dk_factor = 1;

  int64_t strip_floats() const { return block_keys * width; }
  /// The floats that these many take, and so where those after them start.
  int64_t of_rows(int64_t rows) const { return round_up(rows, width) * depth_rows; }
  int64_t of_keys(int64_t keys) const {
    return ceil_div(keys, block_keys) * (key_strips + value_strips) * strip_floats();
  }
};

/// A task's rows start a panel, and its keys a block. The sums are those of its first row and key.
/// Where they are null, no other piece shares them, and the kernel writes the gradient itself.
struct Piece {
  Task task;
  float* row_sums = nullptr;
  float* key_sums = nullptr;
};

struct BackwardKernel {
  SumsLayout layout;
  void (*add)(const HostBackward&, const Piece&);
};

BackwardKernel exact_backward(const HostBackward& call);

/// In bf16, on `cpu::matrix_units()`.
BackwardKernel matrix_backward(const HostBackward& call);

/// Sums that are yet to be added up. With no copies they are zeros.
struct Copies {
  float* first = nullptr;
  int64_t count = 0;
  int64_t pitch = 0;
};

/// These write the gradients of the task's rows, or of its keys, and may overwrite the first copy.
void write_dq(const HostBackward& call, const Task& task, const SumsLayout& layout, Copies sums);
void write_dkv(const HostBackward& call, const Task& task, const SumsLayout& layout, Copies sums);

/// The gradient of a query head's sink.
double dsink_of(const HostBackward& call, int64_t head);

/// Cuts the call into pieces and runs them. `tuning.splits` is how many each KV head should make.
void run_backward_on_cpu(const HostBackward& call, const Tuning& tuning = {});

}  // namespace flashmoon::attn
