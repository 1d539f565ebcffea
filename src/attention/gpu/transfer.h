// Moves a call's tensors between the host and a GPU.
#pragma once

#include "attention/gpu/plan.h"

namespace flashmoon::attn {

/// A broadcast tensor stays one, and takes `upload_bytes`.
gpu::TensorView upload(const gpu::Device& device, const TensorView& view);
int64_t upload_bytes(const TensorView& view);

/// The call without q, out, lse, and the cache with its scales and its table.
ResidentCall upload_options(const gpu::Device& device, const HostCall& call);

/// `from` fills its buffer.
Async<> download(const gpu::Device& device, const MutableTensorView& to,
                 const gpu::TensorView& from);

}  // namespace flashmoon::attn
