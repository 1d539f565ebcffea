// Attention's backward pass on a GPU. The shapes, options and results are those of
// attention_backward.h.
#pragma once

#include "flashmoon/attention_backward.h"
#include "flashmoon/gpu_attention.h"

namespace flashmoon {

/// Uploads, computes and reads back.
Gradients attention_backward(const gpu::Device& device, const BackwardInputs& inputs,
                             const AttentionOptions& options = {});

void attention_backward_into(const gpu::Device& device, const GradientViews& gradients,
                             const BackwardInputs& inputs, const AttentionOptions& options = {});

namespace gpu {

using BackwardInputs = BasicBackwardInputs<TensorView>;
using GradientViews = BasicGradients<TensorView>;

/// On tensors that stay on the GPU, as `prepare_attention` is. Each gradient needs a buffer to
/// itself.
std::vector<Dispatch> prepare_attention_backward(const Device& device,
                                                 const GradientViews& gradients,
                                                 const BackwardInputs& inputs,
                                                 const AttentionOptions& options = {});

}  // namespace gpu
}  // namespace flashmoon
