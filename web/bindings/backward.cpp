// The exports behind web/src/backward.ts.
#include "attention/backward/cpu/pieces.h"
#include "attention/backward/gpu/backward_plan.h"
#include "attention_options.h"
#include "exports.h"
#include "gpu/js_driver.h"
#include "threads.h"

namespace flashmoon::web {
namespace {

using js::Value;

/// The oracle has no use for out and lse.
template <class Tensors>
auto backward_inputs(const Argument& given, Tensors& tensors, bool needs_results = true) {
  given.allow_only({"q", "k", "v", "out", "lse", "dout", "dlse"});
  BasicBackwardInputs<typename Tensors::Input> inputs{
      .q = tensors.input(given["q"]),
      .k = tensors.input(given["k"]),
      .v = tensors.input(given["v"]),
      .dout = tensors.input(given["dout"]),
      .dlse = optional_input(tensors, given["dlse"])};
  if (needs_results) {
    inputs.out = tensors.input(given["out"]);
    inputs.lse = tensors.input(given["lse"]);
  }
  return inputs;
}

template <class Tensors>
auto gradient_views(const Argument& given, Tensors& tensors) {
  given.allow_only({"dq", "dk", "dv", "dsinks"});
  BasicGradients<typename Tensors::Output> views{
      tensors.output(given["dq"]), tensors.output(given["dk"]), tensors.output(given["dv"])};
  if (given["dsinks"]) views.dsinks = tensors.output(given["dsinks"]);
  return views;
}

/// Each is like its tensor, unless `dtype` is given.
Argument new_gradients(const Argument& given, const BackwardInputs& inputs,
                       const AttentionOptions& options, std::optional<DType> dtype = {}) {
  const auto like = [&](js::Key name, const Layout& tensor) {
    return new_tensor(dtype.value_or(tensor.dtype), tensor.shape, given[name].value).value;
  };
  const Value dq = like("q", inputs.q);
  const Value dk = like("k", inputs.k);
  const Value dv = like("v", inputs.v);
  if (!options.sinks) return {Value::object({{"dq", dq}, {"dk", dk}, {"dv", dv}})};
  const Value dsinks = new_tensor(dtype.value_or(DType::f32), options.sinks->shape).value;
  return {Value::object({{"dq", dq}, {"dk", dk}, {"dv", dv}, {"dsinks", dsinks}})};
}

AttentionOptions host_options(const Argument& given, HostTensors& tensors) {
  return attention_options(given, tensors, "returnLse", "device", "threads", "onWarning",
                           "gradients");
}

}  // namespace

FLASHMOON_EXPORT(attention_backward) {
  const Argument given = request["options"];
  HostTensors tensors;
  const BackwardInputs inputs = backward_inputs(request["inputs"], tensors);
  const AttentionOptions options = host_options(given, tensors);
  const Argument gradients =
      given["gradients"] ? given["gradients"] : new_gradients(request["inputs"], inputs, options);
  attn::HostBackward call =
      attn::validate_backward_on_host(gradient_views(gradients, tensors), inputs, options);
  if (const std::optional<gpu::Device> device = device_of(request["device"])) {
    co_await attn::run_backward_on_gpu(*device, call);
  } else {
    call.threads = co_await threads_for(given["threads"], tensors.bytes());
    attn::run_backward_on_cpu(call);
  }
  tensors.write_back();
  co_return gradients.value;
}

FLASHMOON_EXPORT(reference_attention_backward) {
  HostTensors tensors;
  const BackwardInputs inputs = backward_inputs(request["inputs"], tensors, false);
  const AttentionOptions options = host_options(request["options"], tensors);
  const Gradients exact = reference::attention_backward(inputs, options);
  const Argument gradients = new_gradients(request["inputs"], inputs, options, DType::f64);
  attn::copy_gradients(gradient_views(gradients, tensors), exact);
  tensors.write_back();
  co_return gradients.value;
}

FLASHMOON_EXPORT(check_matrix_units) {
  co_await attn::check_backward_matrix_units(*kept<gpu::Device>(request["device"]));
  co_return Value();
}

FLASHMOON_EXPORT(prepare_attention_backward) {
  const Argument given = request["options"];
  const gpu::Device device = *kept<gpu::Device>(request["device"]);
  ResidentTensors tensors(device);
  const gpu::BackwardInputs inputs = backward_inputs(request["inputs"], tensors);
  const gpu::GradientViews gradients = gradient_views(given["gradients"], tensors);
  co_return gpu::to_js(gpu::prepare_attention_backward(
      device, gradients, inputs, attention_options(given, tensors, "gradients")));
}

}  // namespace flashmoon::web
