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

/// Collects the steps of layers for the tokens of `a`.
struct Layers {
  const Network& network;
  const Cache& cache;
  const Activations& a;
  Precision precision;
  std::vector<Step> steps{};

  std::size_t last() const { return network.layers.size() - 1; }

  void add_caching() {
    steps.push_back({"embedding", ops::Embed{a.x, network.embedding, cache.tokens, cache.length}});
    for (std::size_t index = 0; index <= last(); ++index) {
      add_until_attention(index);
      if (index < last()) add_from_attention(index);
    }
  }

  void add_until_attention(std::size_t index) {
    const Layer& w = network.layers[index];
    const auto& [keys, values] = cache.layers[index];
    add(index, "QKV projection", Linear{a.qkv, a.x, w.qkv, w.qkv_bias, w.attention_norm});
    add(index, "RoPE",
        Rope{heads(a.queries), heads(a.qkv), cache.rotations, cache.length, w.query_norm,
             Rope::Cache{keys, values, w.key_norm}});
  }

  void add_from_attention(std::size_t index) {
    const Layer& w = network.layers[index];
    const auto& [keys, values] = cache.layers[index];
    add(index, "attention",
        Attend{by_head(a.attended), by_head(a.queries), with_rank_4(keys), with_rank_4(values),
               cache.length});
    add(index, "output projection", added(Linear{a.x, a.attended, w.output, w.output_bias}));
    add(index, "gate and up projections", Linear{a.inner, a.x, w.up, {}, w.mlp_norm, w.gate});
    add(index, "down projection", added(Linear{a.x, a.inner, w.down}));
  }

  template <class Work>
  void add(std::size_t index, const char* name, Work work) {
    if constexpr (requires { work.precision; }) work.precision = precision;
    steps.push_back({concat("layer ", index, " ", name), std::move(work)});
  }

  /// [T,heads,D], for RoPE.
  Operand heads(const Operand& rows) const {
    const int64_t depth = network.config.head_size;
    return {rows.data, rows.dtype, {rows.shape[0], rows.shape[1] / depth, depth}};
  }

  /// [1,heads,T,D], for attention.
  Operand by_head(const Operand& rows) const { return with_rank_4(heads(rows)).transpose(1, 2); }
};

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

Activations Activations::rows(Range range) const {
  Activations part = *this;
  for (Operand* each : {&part.x, &part.qkv, &part.queries, &part.attended, &part.inner}) {
    *each = each->slice(0, range.begin, range.end);
  }
  return part;
}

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

std::vector<Step> caching_steps(const Network& network, const Cache& cache, const Activations& a,
                                Precision precision) {
  Layers layers{network, cache, a, precision};
  layers.add_caching();
  return std::move(layers.steps);
}

std::vector<Step> finishing_steps(const Network& network, const Cache& cache, const Activations& a,
                                  Precision precision) {
  Layers layers{network, cache, a, precision};
  layers.add_from_attention(layers.last());
  return std::move(layers.steps);
}

std::vector<Step> layer_steps(const Network& network, const Cache& cache, const Activations& a,
                              Precision precision) {
  Layers layers{network, cache, a, precision};
  layers.add_caching();
  layers.add_from_attention(layers.last());
  return std::move(layers.steps);
}

Step head_step(const Network& network, const Operand& states, const Operand& logits,
               Precision precision) {
  return {"output head",
          Linear{logits, states, network.head, {}, network.final_norm, {}, false, precision}};
}

}  // namespace flashmoon::llm
