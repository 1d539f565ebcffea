#include "llm/network.h"

#include "core/quantized.h"

namespace flashmoon::llm {
namespace {

LayerInputTables place_layer_inputs(Placer& place, const Config& config,
                                    const LayerInputsConfig& inputs, Extent extent) {
  LayerInputTables tables{
      place.first_rows({"model.embed_tokens_per_layer", inputs.vocabulary}, inputs.width(),
                       extent.vocabulary),
      place.weight({{"model.per_layer_model_projection", inputs.width()}}, config.hidden),
      place_norm(place, config, "model.per_layer_projection_norm", inputs.slice_width)};
  // This stands for dividing the projection by √hidden before its norm.
  tables.norm.epsilon *= static_cast<double>(config.hidden);
  return tables;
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
  network.embedding = table(kEmbeddingName, config.tied_embeddings);
  network.head = config.tied_embeddings ? network.embedding : table(kHeadName, true);
  network.final_norm = place_norm(place, config, "model.norm", config.hidden);
  if (config.layer_inputs) {
    network.layer_inputs = place_layer_inputs(place, config, *config.layer_inputs, extent);
  }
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
  return step_bytes() + (config.tied_embeddings ? 0 : bytes_of(embedding)) +
         (layer_inputs ? bytes_of(layer_inputs->embedding) : 0);
}

int64_t Network::step_bytes() const {
  int64_t bytes = bytes_of(head) + (layer_inputs ? bytes_of(layer_inputs->projection) : 0);
  for (const Layer& layer : layers) {
    for (const ops::Weight* weight : layer.matrices()) bytes += bytes_of(*weight);
  }
  return bytes;
}

bool Network::is_quantized() const {
  return flashmoon::is_quantized(layers.front().up.front().dtype);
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
