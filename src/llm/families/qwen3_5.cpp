// Qwen3.5: the gated delta rule in most layers, and gated attention in the rest. For text alone,
// its RoPE of three axes is the plain one.
#include "llm/families/parts.h"
#include "llm/families/rope.h"
#include "ops/recurrent.h"

namespace flashmoon::llm {
namespace {

DeltaConfig parse_delta(const Fields& fields) {
  const auto size = [&](const char* key) {
    const int64_t value = fields.integer(key, {4, 257}, 128);
    fields.expect(value % 4 == 0, key, "a multiple of 4");
    return value;
  };
  const DeltaConfig delta{
      .key_heads = fields.integer("linear_num_key_heads", kCounts, 16),
      .value_heads = fields.integer("linear_num_value_heads", kCounts, 32),
      .key_size = size("linear_key_head_dim"),
      .value_size = size("linear_value_head_dim"),
      .taps = fields.integer("linear_conv_kernel_dim", {2, ops::kMaxTaps + 1}, 4)};
  fields.expect(delta.value_heads % delta.key_heads == 0, "linear_num_key_heads",
                concat("a divisor of the ", delta.value_heads, " value heads"));
  return delta;
}

Config configure_qwen35(const Fields& fields) {
  Config config = parse_trunk(fields);
  fields.refuse_if(config.activation != ops::Activation::silu, "hidden_act");
  config.storage.norms_lack_one = true;
  AttentionConfig attention = parse_attention(fields);
  attention.qk_norm = attention.output_gate = true;
  config.rotations = {parse_rotation(rope_fields(fields), attention.head_size, config.max_context,
                                     Partial::allowed)};

  const int64_t interval = fields.integer("full_attention_interval", kCounts, 4);
  const std::vector<bool> is_recurrent =
      layers_of_type(fields, config, "linear_attention",
                     [&](int64_t layer) { return (layer + 1) % interval != 0; });
  for (std::size_t layer = 0; layer < config.layers.size(); ++layer) {
    config.layers[layer].mixer = attention;
    if (is_recurrent[layer]) config.layers[layer].mixer = parse_delta(fields);
  }
  return config;
}

void restate_qwen35(const GgufFacts& file, io::Json& fields) {
  const Fields& keys = file.keys;
  const int64_t value_heads = keys.integer("ssm.time_step_rank", kCounts);
  fields.update(
      {{"layer_types", restate_layer_types(keys, "attention.recurrent_layers", "linear_attention")},
       {"full_attention_interval", keys.raw("full_attention_interval")},
       {"linear_num_key_heads", keys.integer("ssm.group_count", kCounts)},
       {"linear_num_value_heads", value_heads},
       {"linear_key_head_dim", keys.integer("ssm.state_size", kCounts)},
       {"linear_value_head_dim", keys.integer("ssm.inner_size", kWidths) / value_heads},
       {"linear_conv_kernel_dim", keys.integer("ssm.conv_kernel", kCounts)}});
}

}  // namespace

const Family kQwen35{.model_type = "qwen3_5_text",
                     .multimodal_type = "qwen3_5",
                     .architecture = "qwen35",
                     .defaults = R"({"vocab_size": 248320, "intermediate_size": 12288,
    "num_attention_heads": 16, "num_key_value_heads": 4, "head_dim": 256,
    "max_position_embeddings": 32768, "partial_rotary_factor": 0.25})",
                     .configure = configure_qwen35,
                     .restate = restate_qwen35};

}  // namespace flashmoon::llm
