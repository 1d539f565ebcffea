#include "llm/decoder.h"

#include <cmath>
#include <numbers>

#include "core/message.h"

namespace flashmoon::llm {

using ops::Embed;
using ops::Linear;

void Decoder::add_caching() {
  add_embedding();
  const std::size_t last = last_remembering_layer();
  for (std::size_t layer = 0; layer <= last; ++layer) {
    add_until_remembered(layer);
    if (layer < last) add_from_remembered(layer);
  }
}

void Decoder::add_gathering(const Activations& read) {
  const auto gather = [&](Operand Activations::* which, int64_t width) {
    const Operand table((read.*which).data, read.x.dtype, {read.rows(), width});
    add("gathering", Embed{rows(a.*which, width), {table}, batch.sources});
  };
  const Config& config = network.config;
  const LayerConfig& c = config.layers[last_remembering_layer()];
  const AttentionConfig* attention = c.attention();
  gather(&Activations::x, config.hidden);
  gather(attention != nullptr ? &Activations::queries : &Activations::mixed, c.mixer_outputs());
  if (attention != nullptr && attention->output_gate) {
    gather(&Activations::projected, c.mixer_inputs());
  }
  if (config.layer_inputs) gather(&Activations::layer_inputs, config.layer_inputs->width());
}

void Decoder::add_finishing(const Operand& logits) {
  const std::size_t first = last_remembering_layer();
  for (std::size_t layer = first; layer < network.layers.size(); ++layer) {
    if (layer > first) add_until_remembered(layer);
    add_from_remembered(layer);
  }
  add("output head",
      Linear{logits, rows(a.x, network.config.hidden), network.head, {}, network.final_norm});
  if (const std::optional<double> cap = network.config.logit_softcap) {
    add("capping", ops::Scale{logits, 1, cap});
  }
}

std::size_t Decoder::last_remembering_layer() const {
  std::size_t layer = network.layers.size() - 1;
  while (!network.config.layers[layer].remembers()) --layer;
  return layer;
}

void Decoder::add_embedding() {
  const Config& config = network.config;
  const Operand tokens(cache.tokens.data, DType::i32, {cache.tokens.elements()});
  const Operand x = rows(a.x, config.hidden);
  add("embedding", Embed{x, network.embedding, tokens, {}, batch.places});
  if (config.embedding_scale != 1) add("scaling", ops::Scale{x, config.embedding_scale});
  if (config.layer_inputs) add_layer_inputs(tokens);
}

void Decoder::add_layer_inputs(const Operand& tokens) {
  const LayerInputsConfig& c = network.config.layer_inputs.value();
  const LayerInputTables& w = network.layer_inputs.value();
  const Operand inputs = rows(a.layer_inputs, c.width());
  const Operand projected = rows(a.inner, c.width());
  const auto in_slices = [&](const Operand& all) {
    return Operand(all.data, all.dtype, {all.shape[0] * c.slices, c.slice_width});
  };
  add("second embedding", Embed{inputs, w.embedding, tokens, {}, batch.places});
  add("its scaling", ops::Scale{inputs, std::sqrt(static_cast<double>(c.slice_width))});
  add("its projection", Linear{projected, rows(a.x, network.config.hidden), w.projection});
  add("its sum", ops::AddNormed{in_slices(inputs), in_slices(projected), w.norm});
  add("its mean", ops::Scale{inputs, 1 / std::numbers::sqrt2});
}

void Decoder::add_until_remembered(std::size_t layer) {
  const Layer& w = network.layers[layer];
  const LayerConfig& c = network.config.layers[layer];
  add(layer, "QKV projection",
      Linear{rows(a.projected, c.mixer_inputs()), rows(a.x, network.config.hidden), w.input,
             w.input_bias, w.mixer_norm});
  c.delta() != nullptr ? add_delta_rule(layer, *c.delta()) : add_rotating(layer, *c.attention());
}

void Decoder::add_from_remembered(std::size_t layer) {
  const Config& config = network.config;
  const Layer& w = network.layers[layer];
  const LayerConfig& c = config.layers[layer];
  const Operand x = rows(a.x, config.hidden);
  const Operand inner = rows(a.inner, c.intermediate);
  if (c.attention() != nullptr) add_attention(layer, *c.attention());
  add_result(layer, "output projection",
             {x, rows(a.mixed, c.mixer_outputs()), w.output, w.output_bias}, w.mixer_result_norm);

  Linear gated{inner, x, w.up, {}, w.mlp_norm, w.gate};
  gated.activation = config.activation;
  add(layer, "gate and up projections", gated);
  add_result(layer, "down projection", {x, inner, w.down}, w.mlp_result_norm,
             w.layer_input ? std::nullopt : w.scale);
  if (!w.layer_input) return;

  const LayerInputsConfig& inputs = config.layer_inputs.value();
  const int64_t first = static_cast<int64_t>(layer) * inputs.slice_width;
  const Operand own =
      rows(a.layer_inputs, inputs.width()).slice(1, first, first + inputs.slice_width);
  const Operand gate = rows(a.inner, inputs.slice_width);
  add(layer, "input's gate projection", Linear{gate, x, w.layer_input->gate});
  add(layer, "input's gate", ops::Gate{own, gate, ops::Gate::Curve::gelu_tanh});
  add_result(layer, "input's projection", {x, own, w.layer_input->output},
             w.layer_input->result_norm, w.scale);
}

/// Adds a block's last projection to the stream, which is its `out`.
void Decoder::add_result(std::size_t layer, const char* name, Linear projection,
                         const std::optional<ops::Norm>& norm,
                         const std::optional<Operand>& scale) {
  const Operand x = projection.out;
  projection.accumulate = !norm;
  if (norm) projection.out = rows(a.result, x.shape[1]);
  add(layer, name, projection);
  if (norm)
    add(layer, concat(name, "'s norm").c_str(), ops::AddNormed{x, projection.out, *norm, scale});
}

void Decoder::add(std::size_t layer, const char* name, ops::AnyOp op) {
  add(concat("layer ", layer, " ", name), std::move(op));
}

void Decoder::add(std::string name, ops::AnyOp op) {
  if (auto* linear = std::get_if<Linear>(&op)) linear->precision = precision;
  steps.push_back({std::move(name), std::move(op)});
}

Operand Decoder::rows(const Operand& memory, int64_t width) const {
  return {memory.data, memory.dtype, {batch.positions.shape[0], width}};
}

}  // namespace flashmoon::llm
