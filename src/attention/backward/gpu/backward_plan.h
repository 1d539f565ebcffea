// Turns a backward pass on resident tensors into dispatches.
#pragma once

#include "attention/backward/call.h"
#include "attention/gpu/plan.h"
#include "flashmoon/gpu_attention_backward.h"

namespace flashmoon::attn {

using ResidentBackward = Backward<gpu::TensorView, gpu::TensorView>;

/// Divides a call whose tensors exceed the device's binding limit by batch and by KV head.
void append_backward(gpu::Plan& plan, const ResidentBackward& call, const Tuning& tuning = {});

/// Checks the backward pass on the device's matrix units, as its first use otherwise does by
/// blocking.
Async<> check_backward_matrix_units(const gpu::Device& device);

/// Also makes room for the gradients.
ResidentBackward upload_backward(const gpu::Device& device, const HostBackward& call);

/// Uploads, computes and reads back, in parts if a tensor exceeds the device's limits.
Async<> run_backward_on_gpu(const gpu::Device& device, const HostBackward& call,
                            const Tuning& tuning = {});

}  // namespace flashmoon::attn
