// The exports behind web/src/attention.ts.
#include "attention/gpu/plan.h"
#include "attention_options.h"
#include "exports.h"
#include "gpu/js_driver.h"
#include "head_by_head.h"
#include "threads.h"

namespace flashmoon::web {
namespace {

using js::Value;

Shape row_shape(const Shape& out) { return {out[0], out[1], out[2]}; }

bool wants_lse(const Argument& given) {
  return given["returnLse"].optional<bool>().value_or(false);
}

Value result_of(const Argument& out, const Argument& lse) {
  return Value::object({{"out", out.value}, {"lse", lse.value}});
}

}  // namespace

FLASHMOON_EXPORT(attention) {
  const Argument given = request["options"];
  HostTensors tensors;
  const TensorView q = tensors.input(request["q"]);
  const ArrayTensor k(request["k"]);
  const ArrayTensor v(request["v"]);
  AttentionOptions options =
      attention_options(given, tensors, "returnLse", "device", "threads", "out", "onWarning");
  const Shape shape = attn::output_shape(q, k.view, v.view);
  const Argument out = given["out"] ? given["out"] : new_tensor(q.dtype, shape, request["q"].value);
  const Argument lse = wants_lse(given) ? new_tensor(DType::f32, row_shape(shape)) : Argument();
  if (lse) options.lse = tensors.output(lse);
  attn::HostCall call = attn::validate_on_host(tensors.output(out), q, attn::stand_in(k.view),
                                               attn::stand_in(v.view), options);

  if (const std::optional<gpu::Device> device = device_of(request["device"])) {
    stage_cache(call, tensors, k, v);
    co_await attn::run_on_gpu(*device, call);
  } else {
    const int64_t bytes = tensors.bytes() + byte_extent(k.view).size() + byte_extent(v.view).size();
    call.threads = co_await threads_for(given["threads"], bytes);
    attend_from_arrays(call, k, v);
  }
  tensors.write_back();
  co_return result_of(out, lse);
}

FLASHMOON_EXPORT(reference_attention) {
  const Argument given = request["options"];
  HostTensors tensors;
  const TensorView q = tensors.input(request["q"]);
  const TensorView k = tensors.input(request["k"]);
  const TensorView v = tensors.input(request["v"]);
  AttentionOptions options =
      attention_options(given, tensors, "returnLse", "device", "threads", "onWarning");
  const Shape shape = attn::output_shape(q, k, v);
  const Argument out = new_tensor(DType::f64, shape);
  const Argument lse = wants_lse(given) ? new_tensor(DType::f64, row_shape(shape)) : Argument();
  if (lse) options.lse = tensors.output(lse);
  copy(tensors.output(out), reference::attention(q, k, v, options));
  tensors.write_back();
  co_return result_of(out, lse);
}

FLASHMOON_EXPORT(merge_attention) {
  HostTensors tensors;
  const std::vector<Argument> given = request["parts"].items();
  std::vector<PartialAttention> parts;
  parts.reserve(given.size());
  for (const Argument& part : given) {
    parts.push_back({tensors.input(part), tensors.input(part["lse"])});
  }
  require(!parts.empty(), "parts is empty");
  const TensorView& first = parts.front().out;
  const Argument out = new_tensor(first.dtype, first.shape, given.front().value);
  const Argument lse = new_tensor(DType::f32, row_shape(first.shape));
  copy(tensors.output(out), flashmoon::merge_attention(parts, tensors.output(lse)));
  tensors.write_back();
  co_return result_of(out, lse);
}

FLASHMOON_EXPORT(check_matrix_units) {
  co_await attn::check_matrix_units(*kept<gpu::Device>(request["device"]));
  co_return Value();
}

FLASHMOON_EXPORT(prepare_attention) {
  const Argument given = request["options"];
  gpu::Plan plan{*kept<gpu::Device>(request["device"])};
  ResidentTensors tensors(plan.device);
  const gpu::TensorView out = tensors.output(given["out"]);
  const gpu::TensorView q = tensors.input(request["q"]);
  const gpu::TensorView k = tensors.input(request["k"]);
  const gpu::TensorView v = tensors.input(request["v"]);
  gpu::AttentionOptions options = attention_options(given, tensors, "out", "lse");
  if (given["lse"]) options.lse = tensors.output(given["lse"]);
  attn::append_attention(plan, attn::validate_resident(plan.device, out, q, k, v, options));
  co_return gpu::to_js(plan.dispatches);
}

}  // namespace flashmoon::web
