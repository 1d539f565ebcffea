#include "llm/decoder.h"

#include <algorithm>

#include "core/layout.h"
#include "core/message.h"

namespace flashmoon::llm {
namespace {

using ops::Embed;
using ops::Linear;
using ops::Rope;

/// out += the product: a residual connection.
Linear added(Linear op) {
  op.accumulate = true;
  return op;
}

int64_t most(const Config& config, const auto& width_of) {
  return std::invoke(width_of, std::ranges::max(config.layers, {}, width_of));
}

}  // namespace

void Decoder::add_caching() {
  const Operand tokens(cache.tokens.data, DType::i32, {cache.tokens.elements()});
  const Operand x = rows(a.x, network.config.hidden);
  steps.push_back({"embedding", Embed{x, network.embedding, tokens, {}, batch.places}});
  for (std::size_t layer = 0; layer < network.layers.size(); ++layer) {
    add_until_attention(layer);
    if (layer + 1 < network.layers.size()) add_from_attention(layer);
  }
}

void Decoder::add_gathering(const Activations& read) {
  const auto gather = [&](const Operand& to, const Operand& from, int64_t width) {
    const Operand table(from.data, from.dtype, {read.rows(), width});
    steps.push_back({"gathering", Embed{rows(to, width), {table}, batch.sources}});
  };
  gather(a.x, read.x, network.config.hidden);
  gather(a.queries, read.queries, network.config.layers.back().query_width());
}

void Decoder::add_finishing(const Operand& logits) {
  add_from_attention(network.layers.size() - 1);
  steps.push_back({"output head", Linear{.out = logits,
                                         .x = rows(a.x, network.config.hidden),
                                         .weight = network.head,
                                         .norm = network.final_norm,
                                         .precision = precision}});
}

void Decoder::add_until_attention(std::size_t layer) {
  const Layer& w = network.layers[layer];
  const Operand qkv = rows(a.qkv, network.config.layers[layer].qkv_width());
  add(layer, "QKV projection",
      Linear{qkv, rows(a.x, network.config.hidden), w.qkv, w.qkv_bias, w.attention_norm});
  add_rotating(layer);
}

void Decoder::add_rotating(std::size_t layer) {
  const Layer& w = network.layers[layer];
  const LayerConfig& c = network.config.layers[layer];
  const auto& [keys, values] = cache.layers[layer];
  const Operand qkv = heads(a.qkv, c.heads + 2 * c.kv_heads, c.head_size);
  const Operand queries = heads(a.queries, c.heads, c.head_size);
  const Operand& rotations = cache.rotations[c.rotation];
  if (!keys.scales) {
    return add(layer, "RoPE",
               Rope{queries,
                    qkv,
                    rotations,
                    {},
                    w.query_norm,
                    Rope::Cache{keys.numbers, values.numbers, w.key_norm},
                    batch.positions,
                    batch.cache_rows});
  }
  // A GPU's RoPE has no binding left for scales. The keys wait where attention has yet to write.
  const Operand rotated_keys = heads(a.attended, c.kv_heads, c.head_size);
  const int64_t first_value = c.heads + c.kv_heads;
  add(layer, "RoPE",
      Rope{queries, qkv.slice(1, 0, c.heads), rotations, {}, w.query_norm, {}, batch.positions});
  add(layer, "RoPE of the keys",
      Rope{rotated_keys,
           qkv.slice(1, c.heads, first_value),
           rotations,
           {},
           w.key_norm,
           {},
           batch.positions});
  add(layer, "caching",
      ops::AppendKv{as_pages(keys.numbers),
                    as_pages(values.numbers),
                    by_sequence(rotated_keys),
                    by_sequence(qkv.slice(1, first_value, qkv.shape[1])),
                    {.kv_lengths = batch.lengths,
                     .q_offsets = batch.offsets,
                     .page_table = batch.page_table,
                     .k_scales = as_pages(keys.scales),
                     .v_scales = as_pages(values.scales)}});
}

void Decoder::add_from_attention(std::size_t layer) {
  const Layer& w = network.layers[layer];
  const LayerConfig& c = network.config.layers[layer];
  const auto& [keys, values] = cache.layers[layer];
  const Operand x = rows(a.x, network.config.hidden);
  const Operand attended = rows(a.attended, c.query_width());
  const Operand inner = rows(a.inner, c.intermediate);
  add(layer, "attention",
      ops::Attend{by_sequence(heads(a.attended, c.heads, c.head_size)),
                  by_sequence(heads(a.queries, c.heads, c.head_size)),
                  as_pages(keys.numbers),
                  as_pages(values.numbers),
                  {.causal = true,
                   .window_left = c.window_left,
                   .kv_lengths = batch.lengths,
                   .precision = precision,
                   .q_offsets = batch.offsets,
                   .page_table = batch.page_table,
                   .k_scales = as_pages(keys.scales),
                   .v_scales = as_pages(values.scales)}});
  add(layer, "output projection", added(Linear{x, attended, w.output, w.output_bias}));
  add(layer, "gate and up projections", Linear{inner, x, w.up, {}, w.mlp_norm, w.gate});
  add(layer, "down projection", added(Linear{x, inner, w.down}));
}

void Decoder::add(std::size_t layer, const char* name, ops::AnyOp op) {
  if (auto* linear = std::get_if<Linear>(&op)) linear->precision = precision;
  steps.push_back({concat("layer ", layer, " ", name), std::move(op)});
}

/// [T,width]
Operand Decoder::rows(const Operand& memory, int64_t width) const {
  return {memory.data, memory.dtype, {batch.positions.shape[0], width}};
}

/// [T,count,depth]
Operand Decoder::heads(const Operand& memory, int64_t count, int64_t depth) const {
  return {memory.data, memory.dtype, {batch.positions.shape[0], count, depth}};
}

/// From [T,heads,D] to what attention takes: [1,heads,T,D] if packed, and otherwise [T,heads,1,D].
Operand Decoder::by_sequence(const Operand& heads) const {
  const Operand packed = with_rank_4(heads).transpose(1, 2);
  return batch.offsets ? packed : packed.transpose(0, 2);
}

Operand alloc_rows(const Network& network, int64_t rows, int64_t width) {
  return network.backend->alloc(network.backend->activation_type(), {rows, width});
}

Activations::Activations(const Network& network, int64_t rows)
    : x(alloc_rows(network, rows, network.config.hidden)),
      qkv(alloc_rows(network, rows, most(network.config, &LayerConfig::qkv_width))),
      queries(alloc_rows(network, rows, most(network.config, &LayerConfig::query_width))),
      attended(alloc_rows(network, rows, queries.shape[1])),
      inner(alloc_rows(network, rows, most(network.config, &LayerConfig::intermediate))) {}

int64_t Activations::widest(const Config& config) {
  return std::max({config.hidden, most(config, &LayerConfig::qkv_width),
                   most(config, &LayerConfig::intermediate)});
}

int64_t Activations::bytes(const Config& config, int64_t rows) {
  return 4 * rows *
         (config.hidden + most(config, &LayerConfig::qkv_width) +
          2 * most(config, &LayerConfig::query_width) + most(config, &LayerConfig::intermediate));
}

}  // namespace flashmoon::llm
