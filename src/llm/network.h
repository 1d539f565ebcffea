// A model's weights, loaded on a backend. They are constant, and sequences share them.
#pragma once

#include "llm/layer.h"

namespace flashmoon::llm {

/// The second embedding is the mean, times √2, of its own table's row and a projection of the
/// first.
struct LayerInputTables {
  ops::Weight embedding;
  ops::Weight projection;
  ops::Norm norm;
};

struct Network {
  Config config;
  Quantization quantization;
  std::shared_ptr<const Backend> backend;
  ops::Weight embedding;
  std::optional<LayerInputTables> layer_inputs;
  std::vector<Layer> layers;
  ops::Norm final_norm;
  /// The embedding itself when they are tied.
  ops::Weight head;

  /// The bytes of the matrices, and those of them that a decode step reads.
  int64_t weight_bytes() const;
  int64_t step_bytes() const;
  bool is_quantized() const;
};

/// The first layers of a model, and the first rows of its embedding and head.
struct Extent {
  int64_t layers = 0;
  int64_t vocabulary = 0;
};

/// A network that has its memory, and works once its backend has made the transfers.
struct PlacedNetwork {
  Network network;
  std::vector<Transfer> transfers;
};

PlacedNetwork place_network(const Config& config, const Checkpoint& checkpoint,
                            Quantization quantization, std::shared_ptr<const Backend> backend,
                            std::optional<Extent> extent = {});

/// Its weights' bytes and all that loading would read, as transfers to nowhere. It takes no memory.
PlacedNetwork plan_network(const Config& config, const Checkpoint& checkpoint,
                           Quantization quantization);

/// Shares the memory of `network`.
Network cut_to(Network network, Extent extent);

}  // namespace flashmoon::llm
