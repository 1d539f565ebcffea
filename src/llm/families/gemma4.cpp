// Gemma 4 adds to Gemma 3: larger heads for full attention, norms on the values, last layers that
// use the caches of earlier ones, and in the small models an embedding for each layer.
#include <algorithm>

#include "io/numbers.h"
#include "llm/families/gemma.h"
#include "llm/families/rope.h"

namespace flashmoon::llm {
namespace {

/// The fields as one layer has them. transformers pads the keys of `per_layer_config` with zeros.
Fields fields_of_layer(const Fields& fields, std::size_t layer, bool slides) {
  io::Json own = io::Json::object();
  if (fields.has("per_layer_config")) {
    const Fields listed = fields.object("per_layer_config");
    for (const auto& [key, value] : listed.json().items()) {
      if (io::whole_number(listed.source(), key) != static_cast<int64_t>(layer)) continue;
      own = listed.object(key.c_str()).json();
    }
  } else if (!slides) {
    own["head_dim"] = fields.integer("global_head_dim", kCounts, 512);
    if (fields.flag("attention_k_eq_v", false) && fields.has("num_global_key_value_heads")) {
      own["num_key_value_heads"] = fields.raw("num_global_key_value_heads");
    }
  }
  return Fields(own, fields.source()).with(fields.json());
}

/// Each of the last layers uses the cache of the last one of its type before them all.
void share_caches(const Fields& fields, const std::vector<bool>& sliding, Config& config) {
  const char* key = "num_kv_shared_layers";
  const int64_t layers = std::ssize(sliding);
  const int64_t owners = layers - fields.integer(key, {0, layers}, 0);
  for (int64_t layer = owners; layer < layers; ++layer) {
    int64_t owner = owners - 1;
    while (owner >= 0 && sliding[owner] != sliding[layer]) --owner;
    fields.expect(owner >= 0, key, "few enough to leave a cache for each type of layer");
    attention_of(config, layer).cache_of = owner;
    if (fields.flag("use_double_wide_mlp", false)) config.layers[layer].intermediate *= 2;
  }
}

void add_layer_inputs(const Fields& fields, Config& config) {
  const int64_t width = fields.integer("hidden_size_per_layer_input", {0, kCounts.end}, 0);
  if (width == 0) return;
  fields.refuse_if(config.activation != ops::Activation::gelu_tanh, "hidden_activation");
  config.layer_inputs = {
      fields.integer("vocab_size_per_layer_input", {config.vocabulary, 1 << 21}, 262144),
      std::ssize(config.layers), width};
}

Config configure_gemma4(const Fields& fields) {
  fields.refuse_if(fields.raw("use_bidirectional_attention") == "all",
                   "use_bidirectional_attention");
  Config config = parse_gemma_trunk(fields);
  config.scales_layers = true;
  config.rotations.resize(2);
  std::vector<bool> sliding = gemma_sliding_layers(fields, config);
  sliding.back() = false;

  for (std::size_t layer = 0; layer < sliding.size(); ++layer) {
    const Fields own = fields_of_layer(fields, layer, sliding[layer]);
    AttentionConfig attention = parse_attention(own);
    attention.qk_norm = attention.value_norm = true;
    attention.keys_are_values = !sliding[layer] && fields.flag("attention_k_eq_v", false);
    attention.scale = 1;
    attention.rotation = sliding[layer] ? kSlidingRotation : kFullRotation;
    config.layers[layer] = {attention, own.integer("intermediate_size", kWidths, 9216)};

    Rotation& rotation = config.rotations[attention.rotation];
    fields.refuse_if(rotation.head_size != 0 && rotation.head_size != attention.head_size,
                     "per_layer_config");
    const char* type = sliding[layer] ? "sliding_attention" : "full_attention";
    rotation = parse_rotation(fields.object("rope_parameters").object(type), attention.head_size,
                              config.max_context);
  }
  if (config.rotations.back().head_size == 0) config.rotations.pop_back();
  slide(fields, sliding, config);
  share_caches(fields, sliding, config);
  add_layer_inputs(fields, config);
  return config;
}

void restate_gemma4(const GgufFacts& file, io::Json& fields) {
  restate_gemma(file, fields);
  const Fields& keys = file.keys;
  const auto layers = fields["num_hidden_layers"].get<int64_t>();
  const int64_t shared = keys.integer("attention.shared_kv_layers", {0, layers}, 0);
  const io::Json types = fields["layer_types"];
  keys.expect(std::ssize(types) == layers, "attention.sliding_window_pattern",
              concat("a list of ", layers));
  for (int64_t layer = 0; layer < layers; ++layer) {
    const auto own = [&](const char* key) {
      const std::span<const io::Json> values = keys.list(key);
      return std::ssize(values) == layers ? values[layer] : keys.raw(key);
    };
    const bool slides = types[layer] == "sliding_attention";
    fields["per_layer_config"][concat(layer)] = {
        {"head_dim", keys.raw(slides ? "attention.key_length_swa" : "attention.key_length")},
        {"num_key_value_heads", own("attention.head_count_kv")},
        {"intermediate_size", own("feed_forward_length")}};
    const auto has = [&](const char* tensor) {
      return file.rows_of(concat("blk.", layer, tensor));
    };
    if (layer < layers - shared && has(".attn_k.weight") && !has(".attn_v.weight")) {
      fields["attention_k_eq_v"] = true;
    }
  }
  fields.update(
      {{"num_kv_shared_layers", shared},
       {"hidden_size_per_layer_input", keys.raw("embedding_length_per_layer_input")},
       {"vocab_size_per_layer_input", file.rows_of("per_layer_token_embd.weight").value_or(0)}});
}

}  // namespace

const Family kGemma4{.model_type = "gemma4_text",
                     .multimodal_type = "gemma4",
                     .architecture = "gemma4",
                     .defaults = R"({"vocab_size": 262144, "num_hidden_layers": 30,
    "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
    "max_position_embeddings": 131072, "sliding_window": 512, "hidden_size_per_layer_input": 256,
    "rope_parameters": {"sliding_attention": {"rope_theta": 1e4}, "full_attention":
        {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}}})",
                     .configure = configure_gemma4,
                     .restate = restate_gemma4};

const Family kGemma4Unified{.model_type = "gemma4_unified_text",
                            .multimodal_type = "gemma4_unified",
                            .defaults = R"({"vocab_size": 262144, "num_hidden_layers": 30,
    "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
    "max_position_embeddings": 262144, "sliding_window": 1024,
    "rope_parameters": {"sliding_attention": {"rope_theta": 1e4}, "full_attention":
        {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}}})",
                            .configure = configure_gemma4};

}  // namespace flashmoon::llm
