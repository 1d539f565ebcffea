// Turns an attention call on resident tensors into dispatches.
#pragma once

#include "attention/gpu/tiling.h"
#include "core/async.h"
#include "flashmoon/gpu_attention.h"

namespace flashmoon::attn {

using ResidentCall = Call<gpu::TensorView, gpu::TensorView>;

/// `validate`, and what only buffers allow: bounds, alignment and aliasing.
ResidentCall validate_resident(const gpu::Device& device, const gpu::TensorView& out,
                               const gpu::TensorView& q, const gpu::TensorView& k,
                               const gpu::TensorView& v, const gpu::AttentionOptions& options);

/// Divides a call whose tensors exceed the device's binding limit by batch and by head.
void append_attention(gpu::Plan& plan, const ResidentCall& call, const Tuning& tuning = {});

bool could_use_matrix_units(const gpu::Device& device, const ResidentCall& call,
                            const Tuning& tuning = {});

/// Checks attention on the device's matrix units, as its first use otherwise does by blocking.
Async<> check_matrix_units(const gpu::Device& device);

/// What tiles are chosen for. The lengths are not known yet, so packed sequences count as equal.
Problem typical_problem(const ResidentCall& call);

/// For a call that fits the binding limit.
void append_tiled(gpu::Plan& plan, const ResidentCall& call, const Tiling& tiling);

Async<> download_results(const gpu::Device& device, const HostCall& to, const ResidentCall& from);

/// Uploads, computes and reads back, in parts if a tensor exceeds the device's limits.
Async<> run_on_gpu(const gpu::Device& device, const HostCall& whole, const Tuning& tuning = {});

}  // namespace flashmoon::attn
