#include "llm/layer.h"

#include <cmath>
#include <numeric>

#include "core/message.h"

namespace flashmoon::llm {
namespace {

std::string name_in(int64_t layer, std::string_view part) {
  return concat("model.layers.", layer, ".", part);
}

/// Rope turns all the pairs (i, i + D/2) of a head. Queries and keys may both be reordered without
/// changing their products, so a checkpoint's pairs are moved to the first of those places. The
/// rest turn by nothing.
RowOrder order_for_rope(const Rotation& rotation, bool is_interleaved) {
  const int64_t half = rotation.head_size / 2;
  const int64_t turning = std::ssize(rotation.frequencies);
  RowOrder order{2 * half, std::vector<int64_t>(2 * half)};
  for (int64_t pair = 0; pair < half; ++pair) {
    const bool turns = pair < turning;
    order.taken[pair] = is_interleaved ? 2 * pair : (turns ? pair : turning + pair);
    order.taken[half + pair] = is_interleaved ? 2 * pair + 1 : (turns ? turning : half) + pair;
  }
  return order;
}

RowOrder transposing(int64_t rows, int64_t columns) {
  RowOrder order{rows * columns, std::vector<int64_t>(rows * columns)};
  for (int64_t at = 0; at < order.period; ++at) order.taken[at] = at % rows * columns + at / rows;
  return order;
}

/// The values' projection is sensitive, as the head is. docs/models.md has the figures.
void place_mixer(Placer& place, const Config& config, int64_t index, const AttentionConfig& c,
                 Layer& layer) {
  const auto name = [&](const char* part) { return name_in(index, concat("self_attn.", part)); };
  const RowOrder order =
      order_for_rope(config.rotations[c.rotation], config.storage.interleaved_pairs);
  std::vector<Projection> inputs{
      {name("q_proj"), (c.output_gate ? 2 : 1) * c.output_width(), false, order}};
  if (!c.cache_of) {
    inputs.push_back({name("k_proj"), c.kv_width(), false, order});
    inputs.push_back({name(c.keys_are_values ? "k_proj" : "v_proj"), c.kv_width(), true});
    may_be_fused(name("qkv_proj"), inputs);
  }
  if (c.output_gate) {
    // Each head's queries are followed by its gate.
    inputs.front().order.period *= 2;
    Projection gate = inputs.front();
    std::iota(gate.order.taken.begin(), gate.order.taken.end(), c.head_size);
    inputs.push_back(gate);
  }
  layer.input = place.weight(inputs, config.hidden);
  if (c.qkv_bias) layer.input_bias = place.bias(inputs);
  if (c.qk_norm) layer.query_norm = place_norm(place, config, name("q_norm"), c.head_size, order);
  if (c.qk_norm && !c.cache_of) {
    layer.key_norm = place_norm(place, config, name("k_norm"), c.head_size, order);
  }
  const std::vector<Projection> output{{name("o_proj"), config.hidden}};
  layer.output = place.weight(output, c.output_width());
  if (c.output_bias) layer.output_bias = place.bias(output);
}

void place_mixer(Placer& place, const Config& config, int64_t index, const DeltaConfig& c,
                 Layer& layer) {
  const auto name = [&](const char* part) { return name_in(index, concat("linear_attn.", part)); };
  std::vector<Projection> inputs{{name("in_proj_qkv"), c.channels()},
                                 {name("in_proj_z"), c.output_width()},
                                 {name("in_proj_b"), c.value_heads, true},
                                 {name("in_proj_a"), c.value_heads, true}};
  may_be_fused(name("in_proj_qkv_z"), std::span(inputs).first(2));
  may_be_fused(name("in_proj_b_a"), std::span(inputs).last(2));
  layer.input = place.weight(inputs, config.hidden);

  const Operand convolution = place.floats({{name("conv1d.weight"),
                                             {c.channels(), 1, c.taps},
                                             nullptr,
                                             transposing(c.channels(), c.taps)}});
  const Adjustment from_logarithm = [](float value) { return -std::exp(value); };
  const Operand decay = place.floats(
      {{name("A_log"), {c.value_heads}, config.storage.log_decay ? from_logarithm : nullptr},
       {name("dt_bias"), {c.value_heads}}});
  layer.delta = {{convolution.data, DType::f32, {c.taps, c.channels()}},
                 {decay.data, DType::f32, {2, c.value_heads}},
                 {place.floats({{name("norm.weight"), {c.value_size}}}), config.epsilon}};
  layer.output = place.weight({{name("out_proj"), config.hidden}}, c.output_width());
}

}  // namespace

std::vector<const ops::Weight*> Layer::matrices() const {
  std::vector all{&input, &output, &gate, &up, &down};
  if (layer_input) all.insert(all.end(), {&layer_input->gate, &layer_input->output});
  return all;
}

Layer place_layer(Placer& place, const Config& config, int64_t index) {
  const LayerConfig& c = config.layers[index];
  const auto name = [&](const char* part) { return name_in(index, part); };
  const auto norm = [&](const char* part) {
    return place_norm(place, config, name(part), config.hidden);
  };
  Layer layer;
  layer.mixer_norm = norm("input_layernorm");
  std::visit([&](const auto& mixer) { place_mixer(place, config, index, mixer, layer); }, c.mixer);
  if (config.norms_results) {
    layer.mixer_result_norm = norm("post_attention_layernorm");
    layer.mlp_result_norm = norm("post_feedforward_layernorm");
  }

  layer.mlp_norm =
      norm(config.norms_results ? "pre_feedforward_layernorm" : "post_attention_layernorm");
  std::array gate_and_up{Projection{name("mlp.gate_proj"), c.intermediate},
                         Projection{name("mlp.up_proj"), c.intermediate}};
  may_be_fused(name("mlp.gate_up_proj"), gate_and_up);
  layer.gate = place.weight({gate_and_up[0]}, config.hidden);
  layer.up = place.weight({gate_and_up[1]}, config.hidden);
  layer.down = place.weight({{name("mlp.down_proj"), config.hidden}}, c.intermediate);

  if (config.layer_inputs) {
    const int64_t width = config.layer_inputs->slice_width;
    layer.layer_input = {place.weight({{name("per_layer_input_gate"), width}}, config.hidden),
                         place.weight({{name("per_layer_projection"), config.hidden}}, width),
                         norm("post_per_layer_input_norm")};
  }
  if (config.scales_layers) layer.scale = place.floats({{name("layer_scalar"), {1}}});
  return layer;
}

ops::Norm place_norm(Placer& place, const Config& config, const std::string& name, int64_t width,
                     const RowOrder& order) {
  const Adjustment add_one = [](float value) { return value + 1; };
  const Adjustment adjust = config.storage.norms_lack_one ? add_one : nullptr;
  return {place.vector({name + ".weight", {width}, adjust, order}), config.epsilon};
}

std::vector<std::string> spare_tensors(const Config& config) {
  std::vector<std::string> names;
  for (int64_t index = 0; index < std::ssize(config.layers); ++index) {
    if (config.layers[index].remembers()) continue;
    for (const char* part : {"k_proj", "v_proj", "k_norm"}) {
      names.push_back(name_in(index, concat("self_attn.", part, ".weight")));
    }
  }
  return names;
}

}  // namespace flashmoon::llm
