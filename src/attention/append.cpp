#include "attention/append.h"

#include <algorithm>

namespace flashmoon::attn {
namespace {

constexpr std::string_view kAppend = "append_kv";

}  // namespace

BatchSize check_append_layouts(const Append<Layout, Layout>& call, Method method) {
  const auto& [keys, values] = call.sides;
  const auto need = [&](bool condition, std::string_view rule) {
    require(condition, kAppend, ": ", rule, ", but k is ", keys.rows.shape, ", v is ",
            values.rows.shape, ", k_cache is ", keys.cache.shape, " and v_cache is ",
            values.cache.shape);
  };
  for (const auto& [rows, cache, scales] : call.sides) {
    need(rows.shape.rank() == 4 && cache.shape.rank() == 4,
         "tensors must have the four axes [batch, heads, sequence, depth]");
    need(rows.shape[1] == cache.shape[1] && rows.shape[3] == cache.shape[3],
         "new rows must have their cache's heads and depth");
    need(rows.shape[3] > 0, "depths must be at least 1");
    need(std::max({rows.shape[2], cache.shape[2], rows.shape[3]}) <= kMaxExtent,
         "sequence lengths and depths must be at most 2^29");
  }
  for (int axis = 0; axis < 3; ++axis) {
    need(keys.rows.shape[axis] == values.rows.shape[axis] &&
             keys.cache.shape[axis] == values.cache.shape[axis],
         "keys and values may differ only in depth");
  }
  for (const auto& side : call.sides) {
    const std::string_view name = &side == &keys ? "k" : "v";
    check_float(kAppend, name, side.rows, method);
    check_cache(kAppend, concat(name, "_cache"), side.cache, side.scales, method);
    if (!side.scales) continue;
    check_shape(kAppend, concat(name, "_scales"), *side.scales, "the cache's rows and their blocks",
                scales_shape(side.cache, *side.scales));
  }
  call.for_each_output(
      [](std::string_view name, const Layout& output) { check_writable(kAppend, name, output); });
  return check_placement(kAppend, call, keys.rows, keys.cache);
}

void check_append_indices(const Placement<TensorView>& placement, const Layout& rows,
                          const Layout& cache, int64_t sequences) {
  check_indices(kAppend, placement, rows, cache, sequences);
  for (int64_t index = 0; rows.elements() > 0 && index < sequences; ++index) {
    const Sequence sequence = sequence_at(placement, rows, cache, index);
    require(sequence.queries <= sequence.keys, kAppend, ": sequence ", index, " has ",
            sequence.queries, " new rows, but its length with them is ", sequence.keys);
  }
}

HostAppend validate_append_on_host(const MutableTensorView& k_cache,
                                   const MutableTensorView& v_cache, const TensorView& k,
                                   const TensorView& v, const AppendOptions& options,
                                   Method method) {
  const HostAppend call = validate_append(k_cache, v_cache, k, v, options, method);
  check_host_memory(kAppend, call);
  check_append_indices(call, k, k_cache, call.size.sequences);
  return call;
}

}  // namespace flashmoon::attn
