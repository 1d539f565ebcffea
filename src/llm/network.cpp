#include "llm/network.h"

#include "core/message.h"

namespace flashmoon::llm {
namespace {

/// The values' projection is sensitive, as the head is. docs/models.md has the figures.
Layer place_layer(Placer& place, const Config& config, int64_t index) {
  const LayerConfig& c = config.layers[index];
  const auto name = [&](const char* part) { return concat("model.layers.", index, ".", part); };
  const auto norm = [&](const char* part, int64_t width) {
    return ops::Norm{place.vector(name(part), width), config.epsilon};
  };
  const std::vector<Projection> qkv{{name("self_attn.q_proj"), c.query_width()},
                                    {name("self_attn.k_proj"), c.kv_width()},
                                    {name("self_attn.v_proj"), c.kv_width(), true}};
  const std::vector<Projection> output{{name("self_attn.o_proj"), config.hidden}};

  Layer layer;
  layer.attention_norm = norm("input_layernorm", config.hidden);
  layer.qkv = place.weight(qkv, config.hidden);
  if (c.qkv_bias) layer.qkv_bias = place.bias(qkv);
  if (c.qk_norm) {
    layer.query_norm = norm("self_attn.q_norm", c.head_size);
    layer.key_norm = norm("self_attn.k_norm", c.head_size);
  }
  layer.output = place.weight(output, c.query_width());
  if (c.output_bias) layer.output_bias = place.bias(output);
  layer.mlp_norm = norm("post_attention_layernorm", config.hidden);
  layer.gate = place.weight({{name("mlp.gate_proj"), c.intermediate}}, config.hidden);
  layer.up = place.weight({{name("mlp.up_proj"), c.intermediate}}, config.hidden);
  layer.down = place.weight({{name("mlp.down_proj"), config.hidden}}, c.intermediate);
  return layer;
}

PlacedNetwork place_on(const Backend* backend, const Config& config, const Checkpoint& checkpoint,
                       Quantization quantization, Extent extent) {
  Placer place(checkpoint, quantization, backend);
  const auto table = [&](const char* name, bool is_head) {
    return place.first_rows({name, config.vocabulary, is_head}, config.hidden, extent.vocabulary);
  };
  Network network;
  network.config = config;
  network.quantization = quantization;
  network.embedding = table("model.embed_tokens", config.tied_embeddings);
  network.head = config.tied_embeddings ? network.embedding : table("lm_head", true);
  network.final_norm = {place.vector("model.norm", config.hidden), config.epsilon};
  for (int64_t index = 0; index < extent.layers; ++index) {
    network.layers.push_back(place_layer(place, config, index));
  }
  return {std::move(network), place.take_transfers()};
}

Extent all_of(const Config& config) { return {std::ssize(config.layers), config.vocabulary}; }

int64_t bytes_of(const ops::Weight& weight) {
  int64_t bytes = 0;
  for (const Operand& part : weight) bytes += part.bytes();
  return bytes;
}

ops::Weight first_rows(const ops::Weight& weight, int64_t rows) {
  ops::Weight kept;
  for (auto part = weight.begin(); rows > 0; rows -= part++->shape[0]) {
    kept.push_back(part->slice(0, 0, std::min(rows, part->shape[0])));
  }
  return kept;
}

}  // namespace

int64_t Network::weight_bytes() const {
  return step_bytes() + (config.tied_embeddings ? 0 : bytes_of(embedding));
}

int64_t Network::step_bytes() const {
  int64_t bytes = bytes_of(head);
  for (const Layer& w : layers) {
    for (const auto* weight : {&w.qkv, &w.output, &w.gate, &w.up, &w.down})
      bytes += bytes_of(*weight);
  }
  return bytes;
}

PlacedNetwork place_network(const Config& config, const Checkpoint& checkpoint,
                            Quantization quantization, std::shared_ptr<const Backend> backend,
                            std::optional<Extent> extent) {
  const Extent wanted = extent.value_or(all_of(config));
  auto [network, transfers] = place_on(backend.get(), config, checkpoint, quantization, wanted);
  network.backend = std::move(backend);
  return {cut_to(std::move(network), wanted), std::move(transfers)};
}

PlacedNetwork plan_network(const Config& config, const Checkpoint& checkpoint,
                           Quantization quantization) {
  return place_on(nullptr, config, checkpoint, quantization, all_of(config));
}

Network cut_to(Network network, Extent extent) {
  network.config.layers.resize(extent.layers);
  network.config.vocabulary = extent.vocabulary;
  network.layers.resize(extent.layers);
  network.embedding = first_rows(network.embedding, extent.vocabulary);
  network.head = first_rows(network.head, extent.vocabulary);
  return network;
}

}  // namespace flashmoon::llm
