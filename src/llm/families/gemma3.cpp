// Gemma 3: most layers slide, and have a RoPE of their own.
#include <cmath>

#include "llm/families/gemma.h"
#include "llm/families/rope.h"

namespace flashmoon::llm {
namespace {

Config configure_gemma3(const Fields& fields) {
  fields.refuse_if(fields.flag("use_bidirectional_attention", false),
                   "use_bidirectional_attention");
  Config config = parse_gemma_trunk(fields);
  config.storage.norms_lack_one = true;
  AttentionConfig attention = parse_attention(fields);
  attention.qk_norm = true;
  attention.scale = 1 / std::sqrt(fields.positive("query_pre_attn_scalar", 256));

  const std::vector<bool> sliding = gemma_sliding_layers(fields, config);
  for (std::size_t layer = 0; layer < sliding.size(); ++layer) {
    attention.rotation = sliding[layer] ? kSlidingRotation : kFullRotation;
    config.layers[layer].mixer = attention;
  }
  slide(fields, sliding, config);

  // Before transformers 5, the bases and the stretching had keys of their own.
  const auto rotation = [&](const char* type, const Fields& stretching, double theta) {
    const Fields rope = stretching.with(fields.object("rope_parameters").object(type).json());
    return parse_rotation(rope.with({{"rope_theta", theta}}), attention.head_size,
                          config.max_context);
  };
  config.rotations = {
      rotation("full_attention", fields.object("rope_scaling"), fields.number("rope_theta", 1e6)),
      rotation("sliding_attention", {io::Json::object(), fields.source()},
               fields.number("rope_local_base_freq", 1e4))};
  return config;
}

void restate_gemma3(const GgufFacts& file, io::Json& fields) {
  restate_gemma(file, fields);
  // The file does not have the scale. Only the 27B model's is not from the size of a head.
  constexpr int kLayersOf27b = 62;
  fields["query_pre_attn_scalar"] = fields["head_dim"];
  if (fields["num_hidden_layers"] == kLayersOf27b) {
    fields["query_pre_attn_scalar"] =
        fields["hidden_size"].get<int64_t>() / fields["num_attention_heads"].get<int64_t>();
  }
}

}  // namespace

Config parse_gemma_trunk(const Fields& fields) {
  const io::Json defaults{
      {"hidden_size", 2304}, {"intermediate_size", 9216}, {"tie_word_embeddings", true}};
  Config config = parse_trunk(fields.with(defaults), "hidden_activation");
  if (!fields.has("hidden_activation")) config.activation = ops::Activation::gelu_tanh;
  config.embedding_scale = std::sqrt(static_cast<double>(config.hidden));
  config.norms_results = true;
  if (fields.has("final_logit_softcapping")) {
    config.logit_softcap = fields.positive("final_logit_softcapping");
  }
  return config;
}

std::vector<bool> gemma_sliding_layers(const Fields& fields, const Config& config) {
  return layers_of_type(fields, config, "sliding_attention", [&](int64_t layer) {
    return (layer + 1) % fields.integer("sliding_window_pattern", kCounts, 6) != 0;
  });
}

void restate_gemma(const GgufFacts& file, io::Json& fields) {
  const char* pattern = "attention.sliding_window_pattern";
  const io::Json sliding_rope{{"rope_theta", file.keys.number("rope.freq_base_swa", 1e4)}};
  fields.update(
      {{"final_logit_softcapping", file.keys.raw("final_logit_softcapping")},
       {"layer_types", restate_layer_types(file.keys, pattern, "sliding_attention")},
       {"sliding_window_pattern",
        fields["sliding_window"].is_null() ? io::Json(1) : file.keys.raw(pattern)},
       {"rope_parameters",
        {{"full_attention", fields["rope_parameters"]}, {"sliding_attention", sliding_rope}}}});
}

const Family kGemma3{.model_type = "gemma3_text",
                     .multimodal_type = "gemma3",
                     .architecture = "gemma3",
                     .defaults = R"({"vocab_size": 262208, "num_hidden_layers": 26,
    "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
    "max_position_embeddings": 131072, "sliding_window": 4096})",
                     .configure = configure_gemma3,
                     .restate = restate_gemma3};

}  // namespace flashmoon::llm
