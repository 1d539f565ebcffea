// A validated backward pass. With P the weights, each row's δ = dout · out - dlse, and dropout
// aside:
//
//   dv = Pᵀ dout     dP = dout vᵀ     dS = P ∘ (dP - δ)     dq = scale · dS k     dk = scale · dSᵀ
//   q
#pragma once

#include "attention/slices.h"
#include "flashmoon/attention_backward.h"

namespace flashmoon::attn {

/// P is e^(score - lse), but an lse below this has lost the logarithm of its row's sum to rounding.
/// Such a row has a mask that drowns all its scores, so the sum is found again from the mask alone.
inline constexpr float kDrownedLse = -0x1p29F;

/// The forward call, whose out and lse are only read.
template <class Input, class Output>
struct Backward : Call<Input, Output>, BasicGradients<Output> {
  using Forward = Call<Input, Output>;

  Input dout;
  std::optional<Input> dlse{};
  /// Whether an earlier slice of the batch has written `dsinks`.
  bool adds_to_sinks = false;

  void for_each_input(const auto& function) const {
    Forward::for_each_input(function);
    Forward::for_each_output(function);
    function("dout", dout);
    if (dlse) function("dlse", *dlse);
  }
  void for_each_output(const auto& function) const {
    function("dq", this->dq);
    function("dk", this->dk);
    function("dv", this->dv);
    if (this->dsinks) function("dsinks", *this->dsinks);
  }

  /// Calls `function(name, view, other name, other view)` for each two gradients.
  void for_each_two_outputs(const auto& function) const {
    for_each_output([&](std::string_view a_name, const Output& a) {
      for_each_output([&](std::string_view b_name, const Output& b) {
        if (a_name < b_name) function(a_name, a, b_name, b);
      });
    });
  }

  /// 2.5 times the forward pass's, where D is DV.
  double flops() const {
    return Problem::flops() * static_cast<double>(3 * this->depth + 2 * this->value_depth) /
           static_cast<double>(this->depth + this->value_depth);
  }
};

using HostBackward = Backward<TensorView, MutableTensorView>;

inline constexpr std::string_view kBackward = "attention_backward";

/// Checks what `check_layouts` does not. Returns whether those tensors all have 16 bits.
bool check_backward(const BasicGradients<Layout>& gradients,
                    const BasicBackwardInputs<Layout>& inputs, const LayoutOptions& options,
                    Method method);

/// `as_output` makes an `Output` of an `Input`.
template <class Input, class Output>
Backward<Input, Output> validate_backward(const BasicGradients<Output>& gradients,
                                          const BasicBackwardInputs<Input>& in,
                                          BasicAttentionOptions<Input, Output> options,
                                          const auto& as_output, Method method = Method::kernel) {
  options.lse = as_output(in.lse);
  const bool is_narrow = check_backward(
      {gradients.dq, gradients.dk, gradients.dv, gradients.dsinks},
      {in.q, in.k, in.v, in.out, in.lse, in.dout, in.dlse}, layouts_of(options), method);
  if (!is_narrow && options.precision == Precision::automatic) options.precision = Precision::exact;
  return {validate<Input, Output>(as_output(in.out), in.q, in.k, in.v, options, method), gradients,
          in.dout, in.dlse};
}

HostBackward validate_backward_on_host(const GradientViews& gradients, const BackwardInputs& inputs,
                                       const AttentionOptions& options,
                                       Method method = Method::kernel);

/// Zeros, as `attention_backward` or its oracle returns them.
Gradients gradients_for(const BackwardInputs& inputs, const AttentionOptions& options,
                        Method method = Method::kernel);

void copy_gradients(const GradientViews& to, const Gradients& from);

/// The heads that share a KV head add to the same dk and dv, so they stay together.
template <class Input, class Output>
bool can_halve(const Backward<Input, Output>& call) {
  return can_halve_batch(call) || call.kv_heads > 1;
}

/// For `halves_of`.
template <class Input, class Output>
Backward<Input, Output> slice_batch(Backward<Input, Output> call, Range batch) {
  Call<Input, Output>& forward = call;
  forward = slice_batch(forward, batch);
  const auto narrow = [&](auto& view) { view = view.slice(0, batch.begin, batch.end); };
  for (Output* view : {&call.dq, &call.dk, &call.dv}) narrow(*view);
  narrow(call.dout);
  if (call.dlse) narrow(*call.dlse);
  call.adds_to_sinks |= batch.begin > 0;
  return call;
}

template <class Input, class Output>
Backward<Input, Output> slice_heads(Backward<Input, Output> call, Range heads, Range kv_heads) {
  Call<Input, Output>& forward = call;
  forward = slice_heads(forward, heads, kv_heads);
  const auto narrow = [](auto& view, Range range) { view = view.slice(1, range.begin, range.end); };
  narrow(call.dq, heads);
  narrow(call.dk, kv_heads);
  narrow(call.dv, kv_heads);
  narrow(call.dout, heads);
  if (call.dlse) narrow(*call.dlse, heads);
  if (call.dsinks) call.dsinks = call.dsinks->slice(0, heads.begin, heads.end);
  return call;
}

}  // namespace flashmoon::attn
