#include "llm/families/parts.h"

#include <algorithm>

#include "llm/families/rope.h"

namespace flashmoon::llm {
namespace {

ops::Activation parse_activation(const Fields& fields, const char* key) {
  const std::string name = fields.text(key, "silu");
  if (name == "gelu_pytorch_tanh" || name == "gelu_new") return ops::Activation::gelu_tanh;
  fields.refuse_if(name != "silu" && name != "swish", key);
  return ops::Activation::silu;
}

int64_t parse_hidden(const Fields& fields) { return fields.integer("hidden_size", kWidths, 4096); }

}  // namespace

Config parse_trunk(const Fields& fields, const char* activation_key) {
  Config config;
  config.vocabulary = fields.integer("vocab_size", {1, (1 << 20) + 1}, 32000);
  config.hidden = parse_hidden(fields);
  config.max_context = fields.integer("max_position_embeddings", {2, (1 << 24) + 1}, 2048);
  config.epsilon = fields.positive("rms_norm_eps", 1e-6);
  config.tied_embeddings = fields.flag("tie_word_embeddings", false);
  config.layers.assign(fields.integer("num_hidden_layers", kCounts, 32),
                       {{}, fields.integer("intermediate_size", kWidths, 11008)});
  config.activation = parse_activation(fields, activation_key);
  config.storage.weights_file = fields.text("transformers_weights", "");
  return config;
}

AttentionConfig parse_attention(const Fields& fields) {
  AttentionConfig attention;
  attention.heads = fields.integer("num_attention_heads", kCounts, 32);
  attention.kv_heads = fields.integer("num_key_value_heads", kCounts, attention.heads);
  fields.expect(attention.heads % attention.kv_heads == 0, "num_key_value_heads",
                concat("a divisor of the ", attention.heads, " attention heads"));
  attention.head_size = fields.integer("head_dim", kCounts, parse_hidden(fields) / attention.heads);
  require(attention.head_size % 2 == 0, fields.source(), ": the head size is ", attention.head_size,
          ", but RoPE needs an even one");
  attention.qkv_bias = attention.output_bias = fields.flag("attention_bias", false);
  return attention;
}

Config parse_uniform(const Fields& fields, const AttentionConfig& attention) {
  fields.refuse_if(!fields.raw("per_layer_config").empty(), "per_layer_config");
  Config config = parse_trunk(fields);
  for (LayerConfig& layer : config.layers) layer.mixer = attention;
  config.rotations = {parse_rotation(rope_fields(fields), attention.head_size, config.max_context)};
  return config;
}

std::vector<bool> layers_of_type(const Fields& fields, const Config& config, std::string_view type,
                                 const std::function<bool(int64_t)>& by_default) {
  const std::span<const io::Json> types = fields.list("layer_types");
  std::vector<bool> flags(config.layers.size());
  for (int64_t layer = 0; layer < std::ssize(flags); ++layer) {
    if (layer >= std::ssize(types)) {
      flags[layer] = by_default(layer);
      continue;
    }
    const io::Json& listed = types[layer];
    flags[layer] = listed == io::Json(type);
    fields.refuse_if(!flags[layer] && listed != "full_attention" && listed != "attention",
                     "layer_types");
  }
  return flags;
}

void slide(const Fields& fields, const std::vector<bool>& layers, Config& config) {
  if (!fields.has("sliding_window") || std::ranges::count(layers, true) == 0) return;
  config.window_left = fields.integer("sliding_window", {1, INT32_MAX}) - 1;
  for (std::size_t layer = 0; layer < layers.size(); ++layer) {
    attention_of(config, layer).slides = layers[layer];
  }
}

io::Json restate_layer_types(const Fields& keys, const char* key, std::string_view flagged_type) {
  io::Json types;
  if (!keys.raw(key).is_array()) return types;
  for (const io::Json& flag : keys.list(key)) {
    types.push_back(flag == true || flag == 1 ? flagged_type : "full_attention");
  }
  return types;
}

}  // namespace flashmoon::llm
