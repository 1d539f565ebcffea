// SmolLM3 is Llama with no RoPE in some layers.
#include "llm/families/parts.h"

namespace flashmoon::llm {
namespace {

Config configure_smollm3(const Fields& fields) {
  const AttentionConfig attention = parse_attention(fields);
  Config config = parse_uniform(fields, attention);
  config.rotations.push_back({attention.head_size});

  // Despite its name, the list has a 1 for each layer that has RoPE.
  const std::span<const io::Json> listed = fields.list("no_rope_layers");
  fields.expect(listed.empty() || listed.size() >= config.layers.size(), "no_rope_layers",
                concat("a list of ", config.layers.size()));
  const int64_t interval = fields.integer("no_rope_layer_interval", kCounts, 4);
  const auto lacks_rope = [&](int64_t layer) {
    return listed.empty() ? (layer + 1) % interval == 0
                          : listed[layer] == 0 || listed[layer] == false;
  };
  for (int64_t layer = 0; layer < std::ssize(config.layers); ++layer) {
    attention_of(config, layer).rotation = lacks_rope(layer) ? 1 : 0;
  }
  if (fields.flag("use_sliding_window", false)) {
    slide(fields, layers_of_type(fields, config, "sliding_attention", lacks_rope), config);
  }
  return config;
}

void restate_smollm3(const GgufFacts& file, io::Json& fields) {
  fields["no_rope_layers"] = file.keys.raw("attention.rope_pattern");
}

}  // namespace

const Family kSmolLm3{.model_type = "smollm3",
                      .architecture = "smollm3",
                      .gguf_interleaves_pairs = true,
                      .defaults = R"({"vocab_size": 128256, "hidden_size": 2048,
    "num_hidden_layers": 36, "num_attention_heads": 16, "num_key_value_heads": 4,
    "max_position_embeddings": 32768, "rope_theta": 2e6, "tie_word_embeddings": true})",
                      .configure = configure_smollm3,
                      .restate = restate_smollm3};

}  // namespace flashmoon::llm
