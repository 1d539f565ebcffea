// Attention's backward pass on the CPU. "d" before a name means the loss's gradient by that tensor,
// which has its shape. Scores are computed again, so memory does not grow with Sq x Skv.
//
// The options are those of the forward call, whose `lse` is ignored here. Pages and an 8-bit cache
// are refused. Padding, keys past a length and rows that see no key get zeros.
#pragma once

#include "flashmoon/attention.h"

namespace flashmoon {

template <class Input>
struct BasicBackwardInputs {
  Input q{}, k{}, v{};
  /// What the forward call gave.
  Input out{}, lse{};
  Input dout{};
  /// If the loss depends on lse too, as when parts are merged.
  std::optional<Input> dlse{};
};

/// Any float types and strides. None may overlap another, or an input.
template <class Output>
struct BasicGradients {
  Output dq{}, dk{}, dv{};
  /// f32 [H]. It needs `sinks`.
  std::optional<Output> dsinks{};
};

using BackwardInputs = BasicBackwardInputs<TensorView>;
using GradientViews = BasicGradients<MutableTensorView>;

/// Each has its tensor's dtype, but for `dsinks`, which is f32 and is there if `sinks` are.
struct Gradients {
  Tensor dq, dk, dv;
  std::optional<Tensor> dsinks{};

  GradientViews views() & {
    return {dq, dk, dv, dsinks ? std::optional(dsinks->view()) : std::nullopt};
  }
};

Gradients attention_backward(const BackwardInputs& inputs, const AttentionOptions& options = {});

void attention_backward_into(const GradientViews& gradients, const BackwardInputs& inputs,
                             const AttentionOptions& options = {});

namespace reference {

/// The oracle. It computes out and lse for itself, takes f64 too, and returns f64.
Gradients attention_backward(const BackwardInputs& inputs, const AttentionOptions& options = {});

}  // namespace reference
}  // namespace flashmoon
