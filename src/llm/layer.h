// One layer's weights, and which of a checkpoint's tensors they are.
#pragma once

#include "llm/config.h"
#include "llm/placer.h"

namespace flashmoon::llm {

/// As in GatedDelta.
struct DeltaWeights {
  Operand convolution;
  Operand decay;
  ops::Norm norm;
};

/// A third block, which mixes in the layer's slice of the second embedding.
struct LayerInputWeights {
  ops::Weight gate;
  ops::Weight output;
  ops::Norm result_norm;
};

struct Layer {
  ops::Norm mixer_norm;
  ops::Weight input;
  std::optional<Operand> input_bias;
  std::optional<ops::Norm> query_norm;
  std::optional<ops::Norm> key_norm;
  std::optional<DeltaWeights> delta;
  ops::Weight output;
  std::optional<Operand> output_bias;
  std::optional<ops::Norm> mixer_result_norm;

  ops::Norm mlp_norm;
  ops::Weight gate;
  ops::Weight up;
  ops::Weight down;
  std::optional<ops::Norm> mlp_result_norm;

  std::optional<LayerInputWeights> layer_input;
  /// f32 [1]
  std::optional<Operand> scale;

  std::vector<const ops::Weight*> matrices() const;
};

Layer place_layer(Placer& place, const Config& config, int64_t index);

/// By its name without ".weight".
ops::Norm place_norm(Placer& place, const Config& config, const std::string& name, int64_t width,
                     const RowOrder& order = {});

/// Tensors that checkpoints may have, though nothing uses them.
std::vector<std::string> spare_tensors(const Config& config);

}  // namespace flashmoon::llm
