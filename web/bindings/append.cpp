// The exports behind web/src/kv-cache.ts.
#include "attention/append.h"

#include "exports.h"
#include "flashmoon/gpu_attention.h"
#include "gpu/js_driver.h"
#include "placement.h"

namespace flashmoon::web {
namespace {

template <class Options>
Options append_options(const Argument& given, auto& tensors) {
  given.allow_only(
      {"kvLengths", "qLengths", "qOffsets", "kvOffsets", "pageTable", "kScales", "vScales"});
  Options options;
  read_placement(given, tensors, options);
  return options;
}

std::optional<ArrayTensor> optional_array(const Argument& tensor) {
  return tensor ? std::optional(ArrayTensor(tensor)) : std::nullopt;
}

}  // namespace

// The caches stay in their arrays: only the runs that are written pass through the heap.
FLASHMOON_EXPORT(append_kv) {
  const Argument given = request["options"];
  HostTensors inputs;
  const ArrayTensor k_cache(request["kCache"]);
  const ArrayTensor v_cache(request["vCache"]);
  const TensorView k = inputs.input(request["k"]);
  const TensorView v = inputs.input(request["v"]);
  auto options = append_options<BasicAppendOptions<TensorView, BasicView<int64_t>>>(given, inputs);
  const std::optional<ArrayTensor> k_scales = optional_array(given["kScales"]);
  const std::optional<ArrayTensor> v_scales = optional_array(given["vScales"]);
  if (k_scales) options.k_scales = k_scales->view;
  if (v_scales) options.v_scales = v_scales->view;
  const auto call = attn::validate_append(k_cache.view, v_cache.view, k, v, options);
  attn::check_append_indices(call, k, k_cache.view, call.size.sequences);

  const auto store = [&](const attn::KeyRun& from, const attn::KeyRun& to) {
    HostTensors outputs;
    const auto staged = [&](ArrayTensor tensor) {
      tensor.view = to.in(tensor.view);
      return outputs.output(tensor);
    };
    AppendOptions scales;
    if (k_scales) scales.k_scales = staged(*k_scales);
    if (v_scales) scales.v_scales = staged(*v_scales);
    flashmoon::append_kv(staged(k_cache), staged(v_cache), from.in(k), from.in(v), scales);
    outputs.write_back();
  };
  attn::for_each_appended_run(call, k, k_cache.view, call.size.sequences, store);
  co_return js::Value();
}

FLASHMOON_EXPORT(prepare_append_kv) {
  const Argument given = request["options"];
  const gpu::Device device = *kept<gpu::Device>(request["device"]);
  ResidentTensors tensors(device);
  const gpu::TensorView k_cache = tensors.output(request["kCache"]);
  const gpu::TensorView v_cache = tensors.output(request["vCache"]);
  const gpu::TensorView k = tensors.input(request["k"]);
  const gpu::TensorView v = tensors.input(request["v"]);
  auto options = append_options<gpu::AppendOptions>(given, tensors);
  options.k_scales = optional_input(tensors, given["kScales"]);
  options.v_scales = optional_input(tensors, given["vScales"]);
  co_return gpu::to_js(gpu::prepare_append_kv(device, k_cache, v_cache, k, v, options));
}

}  // namespace flashmoon::web
