// The GPU kernels of each op, which has been validated.
#pragma once

#include "gpu/launch.h"
#include "ops/any_op.h"

namespace flashmoon::ops {

void append_kernels(gpu::Plan& plan, const Embed& op);
void append_kernels(gpu::Plan& plan, const Linear& op);
void append_kernels(gpu::Plan& plan, const RmsNorm& op);
void append_kernels(gpu::Plan& plan, const Rope& op);
void append_kernels(gpu::Plan& plan, const SiluMultiply& op);
void append_kernels(gpu::Plan& plan, const Add& op);
void append_kernels(gpu::Plan& plan, const Sample& op);
void append_kernels(gpu::Plan& plan, const SampleRows& op);
void append_kernels(gpu::Plan& plan, const GatedDelta& op);
void append_kernels(gpu::Plan& plan, const AddNormed& op);
void append_kernels(gpu::Plan& plan, const NormHeads& op);
void append_kernels(gpu::Plan& plan, const Gate& op);
void append_kernels(gpu::Plan& plan, const Scale& op);

/// Checks GEMM on the device's matrix units, as its first use otherwise does by blocking.
Async<> check_matrix_units(const gpu::Device& device);

/// Validates the op first.
void append_op(gpu::Plan& plan, const AnyOp& op);

/// Calls `function(part, rows of that part, first row of the weight)` for pieces of the weight
/// that each fit a binding, as do the same rows of `gate` if there is one.
void for_each_piece(const gpu::Device& device, const Weight& weight, const Weight& gate,
                    const auto& function) {
  int64_t before = 0;
  for (std::size_t part = 0; part < weight.size(); ++part) {
    const int64_t rows = weight[part].shape[0];
    int64_t step = gpu::rows_per_binding(device.limits(), weight[part]);
    if (!gate.empty()) step = std::min(step, gpu::rows_per_binding(device.limits(), gate[part]));
    for (int64_t first = 0; first < rows; first += step) {
      function(part, Range{first, std::min(first + step, rows)}, before + first);
    }
    before += rows;
  }
}

}  // namespace flashmoon::ops
