// Attention on a GPU. The shapes, options and results are those of attention.h.
#pragma once

#include <vector>

#include "flashmoon/attention.h"
#include "flashmoon/gpu.h"
#include "flashmoon/kv_cache.h"

namespace flashmoon {

/// Uploads, computes and reads back. Returns `out` in q's dtype.
Tensor attention(const gpu::Device& device, const TensorView& q, const TensorView& k,
                 const TensorView& v, const AttentionOptions& options = {});

void attention_into(const gpu::Device& device, const MutableTensorView& out, const TensorView& q,
                    const TensorView& k, const TensorView& v, const AttentionOptions& options = {});

namespace gpu {

/// Here lengths, offsets and page numbers are i32, and are read when the work runs. A wrong one
/// gives wrong numbers, but reaches no memory outside the tensors: a length is clamped to its
/// range.
using AttentionOptions = BasicAttentionOptions<TensorView, TensorView>;
using AppendOptions = BasicAppendOptions<TensorView, TensorView>;

/// Attention on tensors that stay on the GPU, as dispatches to add to a pass any number of times;
/// that creates nothing. Prepare it on a whole KV cache with `kv_lengths`, and it follows the cache
/// as that fills. `out` and `lse` must be in buffers that hold no input.
std::vector<Dispatch> prepare_attention(const Device& device, const TensorView& out,
                                        const TensorView& q, const TensorView& k,
                                        const TensorView& v, const AttentionOptions& options = {});

/// The same for `append_kv`. A row whose position or page is out of range is dropped. A cache must
/// share its buffer neither with an input nor with its scales.
std::vector<Dispatch> prepare_append_kv(const Device& device, const TensorView& k_cache,
                                        const TensorView& v_cache, const TensorView& k,
                                        const TensorView& v, const AppendOptions& options = {});

}  // namespace gpu
}  // namespace flashmoon
