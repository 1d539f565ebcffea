// Attention on a GPU. The shapes, options and results are those of attention.h.
#pragma once

#include <vector>

#include "flashmoon/attention.h"
#include "flashmoon/gpu.h"

namespace flashmoon {

/// Uploads, computes and reads back. Returns `out` in q's dtype.
Tensor attention(const gpu::Device& device, const TensorView& q, const TensorView& k,
                 const TensorView& v, const AttentionOptions& options = {});

void attention_into(const gpu::Device& device, const MutableTensorView& out, const TensorView& q,
                    const TensorView& k, const TensorView& v, const AttentionOptions& options = {});

namespace gpu {

/// Here `kv_lengths` is i32, and is clamped to 0..Skv when the work runs.
using AttentionOptions = BasicAttentionOptions<TensorView, TensorView>;

/// Attention on tensors that stay on the GPU, as dispatches to add to a pass any number of times;
/// that creates nothing. Prepare it on a whole KV cache with `kv_lengths`, and it follows the cache
/// as that fills. `out` and `lse` must be in buffers that hold no input.
std::vector<Dispatch> prepare_attention(const Device& device, const TensorView& out,
                                        const TensorView& q, const TensorView& k,
                                        const TensorView& v, const AttentionOptions& options = {});

}  // namespace gpu
}  // namespace flashmoon
