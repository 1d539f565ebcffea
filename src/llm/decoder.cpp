#include "llm/decoder.h"

#include <algorithm>

#include "core/layout.h"
#include "core/message.h"
#include "cpu/matrix_units.h"

namespace flashmoon::llm {
namespace {

using ops::Linear;
using ops::Rope;

/// out += the product: a residual connection.
Linear added(Linear op) {
  op.accumulate = true;
  return op;
}

int64_t query_width(const Config& config) { return config.heads * config.head_size; }
int64_t qkv_width(const Config& config) {
  return (config.heads + 2 * config.kv_heads) * config.head_size;
}

}  // namespace

Operand alloc_rows(const Network& network, int64_t rows, int64_t width) {
  return network.backend->alloc(network.backend->activation_type(), {rows, width});
}

Activations::Activations(const Network& network, int64_t tokens)
    : x(alloc_rows(network, tokens, network.config.hidden)),
      qkv(alloc_rows(network, tokens, qkv_width(network.config))),
      queries(alloc_rows(network, tokens, query_width(network.config))),
      attended(alloc_rows(network, tokens, query_width(network.config))),
      inner(alloc_rows(network, tokens, network.config.intermediate)) {}

int64_t Activations::bytes(const Config& config, int64_t tokens) {
  return 4 * tokens *
         (config.hidden + qkv_width(config) + 2 * query_width(config) + config.intermediate);
}

int64_t chunk_tokens(const Network& network, Precision precision) {
  const std::optional<gpu::Device> device = network.backend->device();
  if (!device) return cpu::uses_matrix_units(precision) ? kMaxChunkTokens : kMaxChunkTokens / 2;
  const Config& config = network.config;
  const int64_t widest = std::max({config.hidden, config.intermediate, qkv_width(config)});
  return std::clamp<int64_t>(device->limits().binding_bytes / (4 * widest), 1, kMaxChunkTokens);
}

std::vector<Step> layer_steps(const Network& network, const Cache& cache, const Activations& a,
                              int64_t finished, Precision precision) {
  const int64_t depth = network.config.head_size;
  // [T,heads,D] for RoPE, and [1,heads,T,D] for attention.
  const auto heads = [&](const Operand& rows) {
    return Operand(rows.data, rows.dtype, {rows.shape[0], rows.shape[1] / depth, depth});
  };
  const auto by_head = [&](const Operand& rows) {
    return with_rank_4(heads(rows)).transpose(1, 2);
  };

  std::vector<Step> steps{
      {"embedding", ops::Embed{a.x, network.embedding, cache.tokens, cache.length}}};
  for (std::size_t index = 0; index < network.layers.size(); ++index) {
    const Layer& w = network.layers[index];
    const auto& [keys, values] = cache.layers[index];
    const auto add = [&](const char* name, auto work) {
      if constexpr (requires { work.precision; }) work.precision = precision;
      steps.push_back({concat("layer ", index, " ", name), std::move(work)});
    };
    add("QKV projection", Linear{a.qkv, a.x, w.qkv, w.qkv_bias, w.attention_norm});
    add("RoPE", Rope{heads(a.queries), heads(a.qkv), cache.rotations, cache.length, w.query_norm,
                     Rope::Cache{keys, values, w.key_norm}});

    const int64_t rows = index + 1 == network.layers.size() ? finished : a.x.shape[0];
    const Operand x = last_rows(a.x, rows);
    const Operand attended = last_rows(a.attended, rows);
    const Operand inner = last_rows(a.inner, rows);
    add("attention", Attend{by_head(attended), by_head(last_rows(a.queries, rows)),
                            with_rank_4(keys), with_rank_4(values), cache.length});
    add("output projection", added(Linear{x, attended, w.output, w.output_bias}));
    add("gate and up projections", Linear{inner, x, w.up, {}, w.mlp_norm, w.gate});
    add("down projection", added(Linear{x, inner, w.down}));
  }
  return steps;
}

Step head_step(const Network& network, const Operand& states, const Operand& logits,
               Precision precision) {
  return {"output head",
          Linear{logits, states, network.head, {}, network.final_norm, {}, false, precision}};
}

}  // namespace flashmoon::llm
