// append_kv on resident tensors: one dispatch for the keys, and one for the values.
#include "attention/append.h"

#include "attention/gpu/batch.h"
#include "attention_wgsl.h"
#include "flashmoon/gpu_attention.h"

namespace flashmoon {
namespace attn {
namespace {

using ResidentAppend = Append<gpu::TensorView, gpu::TensorView>;

/// Heads that exceed the binding limit together are halved.
void append_side(gpu::Plan& plan, const ResidentBatch& batch, const ResidentAppend::Side& side) {
  const auto& [rows, cache, scales] = side;
  const int64_t heads = rows.shape[1];
  const int64_t bytes = std::max(gpu::binding_bytes(rows), gpu::binding_bytes(cache));
  if (heads > 1 && bytes > plan.device.limits().binding_bytes) {
    for (const Range half : {Range{0, heads / 2}, Range{heads / 2, heads}}) {
      const auto part = [&](const auto& view) { return view.slice(1, half.begin, half.end); };
      append_side(plan, batch,
                  {part(rows), part(cache), scales ? std::optional(part(*scales)) : std::nullopt});
    }
    return;
  }
  const int64_t quads = ceil_div(rows.shape[3], 4);
  const int64_t block_quads = quads / (scales ? scales->shape[3] : 1);
  const gpu::Teams teams{64, std::min<int64_t>(ceil_power_of_two(block_quads), 32)};
  gpu::Launch launch(plan.device, "append", teams);
  batch.add_to(launch);
  launch.constant("QUADS", quads)
      .constant("BLOCK_QUADS", block_quads)
      .uniform("heads", heads)
      .reads("rows", rows)
      .reads_words(batch.indices())
      .writes("cache", cache)
      .writes("scales", scales, gpu::Grain::elements)
      .include(wgsl::append)
      .append_to(plan, heads * batch.slots(teams.count(), 1));
}

}  // namespace
}  // namespace attn

std::vector<gpu::Dispatch> gpu::prepare_append_kv(const Device& device, const TensorView& k_cache,
                                                  const TensorView& v_cache, const TensorView& k,
                                                  const TensorView& v,
                                                  const AppendOptions& options) {
  const attn::ResidentAppend call = attn::validate_append(k_cache, v_cache, k, v, options);
  attn::check_buffers(device, "append_kv", call);
  if (options.k_scales)
    attn::check_apart("append_kv", "k_cache", k_cache, "k_scales", *options.k_scales);
  if (options.v_scales)
    attn::check_apart("append_kv", "v_cache", v_cache, "v_scales", *options.v_scales);
  Plan plan{device};
  if (k.elements() == 0 || call.size.keys == 0) return {};
  for (const auto& side : call.sides) attn::append_side(plan, {call, call.size, k, k_cache}, side);
  return std::move(plan.dispatches);
}

}  // namespace flashmoon
