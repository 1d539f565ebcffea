// Qwen2 is Llama with biases on Q, K and V. Qwen3 has norms on Q and K instead.
#include "llm/families/parts.h"

namespace flashmoon::llm {
namespace {

Config configure_qwen(const Fields& fields, const AttentionConfig& attention) {
  Config config = parse_uniform(fields, attention);
  const bool may_slide = fields.flag("use_sliding_window", false);
  const std::vector<bool> sliding =
      layers_of_type(fields, config, "sliding_attention", [&](int64_t layer) {
        return may_slide && layer >= fields.integer("max_window_layers", {0, INT32_MAX}, 28);
      });
  fields.expect(may_slide || sliding == std::vector(sliding.size(), false), "layer_types",
                "full_attention throughout, without use_sliding_window");
  slide(fields, sliding, config);
  return config;
}

Config configure_qwen2(const Fields& fields) {
  AttentionConfig attention = parse_attention(fields);
  attention.qkv_bias = true;
  attention.output_bias = false;
  return configure_qwen(fields, attention);
}

Config configure_qwen3(const Fields& fields) {
  AttentionConfig attention = parse_attention(fields);
  attention.qk_norm = true;
  return configure_qwen(fields, attention);
}

}  // namespace

const Family kQwen2{.model_type = "qwen2",
                    .architecture = "qwen2",
                    .defaults = R"({"vocab_size": 151936, "intermediate_size": 22016,
    "max_position_embeddings": 32768, "sliding_window": 4096})",
                    .configure = configure_qwen2};

const Family kQwen3{.model_type = "qwen3",
                    .architecture = "qwen3",
                    .defaults = R"({"vocab_size": 151936, "intermediate_size": 22016,
    "max_position_embeddings": 32768, "sliding_window": 4096, "head_dim": 128})",
                    .configure = configure_qwen3};

}  // namespace flashmoon::llm
