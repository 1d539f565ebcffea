// A model's weights, loaded on a backend. They are constant, and sequences share them.
#pragma once

#include "llm/config.h"
#include "llm/placer.h"

namespace flashmoon::llm {

struct Layer {
  ops::Norm attention_norm;
  ops::Weight qkv;
  std::optional<Operand> qkv_bias;
  std::optional<ops::Norm> query_norm;
  std::optional<ops::Norm> key_norm;
  ops::Weight output;
  std::optional<Operand> output_bias;
  ops::Norm mlp_norm;
  ops::Weight gate;
  ops::Weight up;
  ops::Weight down;
};

struct Network {
  Config config;
  Quantization quantization;
  std::shared_ptr<const Backend> backend;
  ops::Weight embedding;
  std::vector<Layer> layers;
  ops::Norm final_norm;
  /// The embedding itself when they are tied.
  ops::Weight head;

  /// The bytes of the matrices, and those of them that a decode step reads.
  int64_t weight_bytes() const;
  int64_t step_bytes() const;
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
