#include "attention/backward/call.h"

namespace flashmoon::attn {

bool check_backward(const BasicGradients<Layout>& gradients, const BasicBackwardInputs<Layout>& in,
                    const LayoutOptions& options, Method method) {
  require(!options.page_table, kBackward, ": a paged cache (page_table) has no gradients");
  require(
      !options.k_scales && !options.v_scales && in.k.dtype != DType::i8 && in.v.dtype != DType::i8,
      kBackward, ": an 8-bit cache (i8 with k_scales and v_scales) has no gradients");
  const Shape out = output_shape(in.q, in.k, in.v);
  const auto check = [&](std::string_view name, const Layout& tensor, std::string_view axes,
                         const Shape& shape) {
    check_float(kBackward, name, tensor, method);
    check_shape(kBackward, name, tensor, axes, shape);
  };
  check("dout", in.dout, "[B, H, Sq, DV]", out);
  if (in.dlse) check("dlse", *in.dlse, "[B, H, Sq]", {out[0], out[1], out[2]});

  const auto check_gradient = [&](std::string_view name, const Layout& gradient, const Layout& of) {
    check(name, gradient, concat("that of ", name.substr(1)), of.shape);
    check_writable(kBackward, name, gradient);
  };
  check_gradient("dq", gradients.dq, in.q);
  check_gradient("dk", gradients.dk, in.k);
  check_gradient("dv", gradients.dv, in.v);
  if (const auto& dsinks = gradients.dsinks) {
    if (!options.sinks) throw Error(concat(kBackward, ": dsinks is given, but sinks is not"));
    require(dsinks->dtype == DType::f32 || method == Method::oracle, kBackward, ": dsinks is ",
            dsinks->dtype, ", but must be f32");
    check_gradient("dsinks", *dsinks, *options.sinks);
  }
  return std::ranges::all_of(
      std::array{in.dout.dtype, gradients.dq.dtype, gradients.dk.dtype, gradients.dv.dtype},
      [](DType dtype) { return size_of(dtype) == 2; });
}

HostBackward validate_backward_on_host(const GradientViews& gradients, const BackwardInputs& inputs,
                                       const AttentionOptions& options, Method method) {
  const auto as_output = [](const TensorView& view) {
    return MutableTensorView(const_cast<void*>(view.data), view.dtype, view.shape, view.strides);
  };
  const HostBackward call = validate_backward(gradients, inputs, options, as_output, method);
  check_host_memory(kBackward, call);
  check_indices(kBackward, call, call.q, call.k, call.batch);
  call.for_each_two_outputs([](auto a_name, const TensorView& a, auto b_name, const TensorView& b) {
    require(!overlap(a, b), kBackward, ": ", a_name, " overlaps ", b_name, " in memory");
  });
  return call;
}

Gradients gradients_for(const BackwardInputs& inputs, const AttentionOptions& options,
                        Method method) {
  const auto zeros = [&](DType dtype, const Shape& shape) {
    return Tensor(method == Method::oracle ? DType::f64 : dtype, shape);
  };
  Gradients gradients{zeros(inputs.q.dtype, inputs.q.shape), zeros(inputs.k.dtype, inputs.k.shape),
                      zeros(inputs.v.dtype, inputs.v.shape)};
  if (options.sinks) gradients.dsinks = zeros(DType::f32, options.sinks->shape);
  return gradients;
}

void copy_gradients(const GradientViews& to, const Gradients& from) {
  copy(to.dq, from.dq);
  copy(to.dk, from.dk);
  copy(to.dv, from.dv);
  if (to.dsinks && from.dsinks) copy(*to.dsinks, *from.dsinks);
}

}  // namespace flashmoon::attn
