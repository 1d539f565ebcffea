// The steps between a layer's input and output projections.
#include "core/layout.h"
#include "llm/decoder.h"

namespace flashmoon::llm {
namespace {

using ops::Rope;

/// From [T,heads·D] to [T,heads,D].
Operand as_heads(const Operand& rows, int64_t depth) {
  return {rows.data,
          rows.dtype,
          {rows.shape[0], rows.shape[1] / depth, depth},
          {rows.strides[0], depth, 1}};
}

/// From [T,heads,D] to what attention takes: [1,heads,T,D] if packed, and otherwise [T,heads,1,D].
Operand by_sequence(const Operand& heads, const BatchTensors& batch) {
  const Operand packed = with_rank_4(heads).transpose(1, 2);
  return batch.offsets ? packed : packed.transpose(0, 2);
}

}  // namespace

void Decoder::add_rotating(std::size_t layer, const AttentionConfig& c) {
  const Layer& w = network.layers[layer];
  const Operand projected = as_heads(rows(a.projected, c.input_width()), c.head_size);
  const Operand queries = as_heads(rows(a.queries, c.output_width()), c.head_size);
  const Operand& rotations = cache.rotations[c.rotation];
  const auto rope = [&](const Operand& out, Range heads, const std::optional<ops::Norm>& norm) {
    return Rope{
        out, projected.slice(1, heads.begin, heads.end), rotations, {}, norm, {}, batch.positions};
  };
  if (c.cache_of) return add(layer, "RoPE", rope(queries, {0, c.heads}, w.query_norm));

  const Range key_heads{c.heads, c.heads + c.kv_heads};
  const Operand new_values = projected.slice(1, key_heads.end, key_heads.end + c.kv_heads);
  if (c.value_norm) add(layer, "values' norm", ops::NormHeads{new_values, network.config.epsilon});
  const Cache::Side& keys = cache.layers[layer].keys;
  const Cache::Side& values = cache.layers[layer].values;
  const BatchTensors::Paging& paging = c.slides ? batch.window : batch.whole;
  if (!keys.scales) {
    Rope caching = rope(queries, {0, key_heads.end + c.kv_heads}, w.query_norm);
    caching.cache = {keys.numbers, values.numbers, w.key_norm};
    caching.cache_rows = paging.cache_rows;
    return add(layer, "RoPE", caching);
  }
  // A GPU's RoPE has no binding left for scales. The keys wait where attention has yet to write.
  const Operand new_keys = as_heads(rows(a.mixed, c.kv_width()), c.head_size);
  add(layer, "RoPE", rope(queries, {0, c.heads}, w.query_norm));
  add(layer, "RoPE of the keys", rope(new_keys, key_heads, w.key_norm));
  add(layer, "caching",
      ops::AppendKv{as_pages(keys.numbers),
                    as_pages(values.numbers),
                    by_sequence(new_keys, batch),
                    by_sequence(new_values, batch),
                    {.kv_lengths = paging.lengths,
                     .q_offsets = batch.offsets,
                     .page_table = paging.page_table,
                     .k_scales = as_pages(keys.scales),
                     .v_scales = as_pages(values.scales)}});
}

void Decoder::add_attention(std::size_t layer, const AttentionConfig& c) {
  const Cache::Layer& kept = cache.layers[c.cache_of.value_or(layer)];
  const BatchTensors::Paging& paging = c.slides ? batch.window : batch.whole;
  const Operand mixed = rows(a.mixed, c.output_width());
  add(layer, "attention",
      ops::Attend{by_sequence(as_heads(mixed, c.head_size), batch),
                  by_sequence(as_heads(rows(a.queries, c.output_width()), c.head_size), batch),
                  as_pages(kept.keys.numbers),
                  as_pages(kept.values.numbers),
                  {.causal = true,
                   .scale = c.scale,
                   .window_left = c.slides ? network.config.window_left : std::nullopt,
                   .kv_lengths = paging.lengths,
                   .precision = precision,
                   .q_offsets = batch.offsets,
                   .page_table = paging.page_table,
                   .k_scales = as_pages(kept.keys.scales),
                   .v_scales = as_pages(kept.values.scales)}});
  if (!c.output_gate) return;
  const int64_t width = c.input_width();
  add(layer, "attention's gate",
      ops::Gate{mixed, rows(a.projected, width).slice(1, width - c.output_width(), width)});
}

void Decoder::add_delta_rule(std::size_t layer, const DeltaConfig& c) {
  const DeltaWeights& w = network.layers[layer].delta.value();
  const Operand projected = rows(a.projected, c.input_width());
  int64_t taken = 0;
  const auto next = [&](int64_t width) {
    taken += width;
    return projected.slice(1, taken - width, taken);
  };
  add(layer, "delta rule",
      ops::GatedDelta{.out = rows(a.mixed, c.output_width()),
                      .qkv = next(c.channels()),
                      .gate = next(c.output_width()),
                      .b = next(c.value_heads),
                      .a = next(c.value_heads),
                      .convolution = w.convolution,
                      .decay = w.decay,
                      .norm = w.norm,
                      .states = cache.layers[layer].states,
                      .tails = cache.layers[layer].tails,
                      .rows = {batch.offsets, batch.loads, batch.saves},
                      .key_heads = c.key_heads,
                      .tiled_heads = network.config.storage.tiled_heads});
}

}  // namespace flashmoon::llm
