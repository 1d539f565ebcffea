#include "llm/config.h"

#include <algorithm>

#include "io/diagnosis.h"
#include "llm/fields.h"
#include "ops/check.h"

namespace flashmoon::llm {
namespace {

/// What differs between the families, with the defaults of transformers' classes.
struct Family {
  std::string_view model_type;
  std::string_view architecture;
  bool qk_norm;
  /// Qwen2 has biases on Q, K and V alone, and no key for them.
  bool always_qkv_bias;
  int64_t default_positions;
  std::optional<int64_t> default_head_size;
};

constexpr std::array kFamilies{
    Family{"qwen3", "Qwen3ForCausalLM", true, false, 32768, 128},
    Family{"qwen2", "Qwen2ForCausalLM", false, true, 32768, std::nullopt},
    Family{"llama", "LlamaForCausalLM", false, false, 2048, std::nullopt},
};

constexpr Range kWidths{1, (1 << 18) + 1};
constexpr Range kCounts{1, 1025};

const Family& family_of(const Fields& fields) {
  const std::string type = fields.text("model_type");
  const auto family = std::ranges::find(kFamilies, type, &Family::model_type);
  require(family != kFamilies.end(), "config.json: model_type '", io::excerpt(type),
          "' is not supported; flashmoon runs qwen3, qwen2 and llama");
  return *family;
}

void refuse_other_maths(const Fields& fields, const Family& family, int64_t layers) {
  const auto any_but = [&](const char* key, std::string_view allowed) {
    return std::ranges::any_of(fields.list(key),
                               [&](const io::Json& item) { return item != allowed; });
  };
  fields.refuse_if(any_but("architectures", family.architecture), "architectures");
  fields.refuse_if(any_but("layer_types", "full_attention"), "layer_types");
  fields.refuse_if(any_but("hidden_act", "silu"), "hidden_act");
  fields.refuse_if(fields.has("quantization_config"), "quantization_config");
  fields.refuse_if(fields.flag("mlp_bias", false), "mlp_bias");
  fields.refuse_if(fields.flag("rope_interleaved", false), "rope_interleaved");
  fields.refuse_if(!fields.flag("is_causal", true), "is_causal");
  // Only the layers from max_window_layers on would slide.
  fields.refuse_if(fields.flag("use_sliding_window", false) && !fields.has("layer_types") &&
                       fields.integer("max_window_layers", {0, INT32_MAX}, 28) < layers,
                   "use_sliding_window");
}

void add_end_tokens(const Fields& fields, std::vector<Token>& tokens) {
  for (const io::Json& id : fields.list("eos_token_id")) {
    fields.expect(Fields::is_whole_in(id, {0, INT32_MAX}), "eos_token_id", "token ids");
    tokens.push_back(id.get<Token>());
  }
}

}  // namespace

Config parse_config(std::string_view config_json) {
  const Fields fields = Fields::parse(config_json, "config.json");
  const Family& family = family_of(fields);
  Config config;
  config.vocabulary = fields.integer("vocab_size", {1, (1 << 20) + 1});
  config.hidden = fields.integer("hidden_size", kWidths);
  config.intermediate = fields.integer("intermediate_size", kWidths);
  config.layers = fields.integer("num_hidden_layers", kCounts);
  config.heads = fields.integer("num_attention_heads", kCounts);
  config.kv_heads = fields.integer("num_key_value_heads", kCounts, config.heads);
  fields.expect(config.heads % config.kv_heads == 0, "num_key_value_heads",
                concat("a divisor of the ", config.heads, " attention heads"));
  config.head_size = fields.integer(
      "head_dim", kCounts, family.default_head_size.value_or(config.hidden / config.heads));
  require(config.head_size % 2 == 0, "config.json: the head size is ", config.head_size,
          ", but RoPE needs an even one");
  config.epsilon = fields.positive("rms_norm_eps", 1e-6);
  config.tied_embeddings = fields.flag("tie_word_embeddings", false);
  config.output_bias = !family.always_qkv_bias && fields.flag("attention_bias", false);
  config.qkv_bias = family.always_qkv_bias || config.output_bias;
  config.qk_norm = family.qk_norm;
  refuse_other_maths(fields, family, config.layers);

  const int64_t positions =
      fields.integer("max_position_embeddings", {2, (1 << 24) + 1}, family.default_positions);
  config.frequencies = parse_frequencies(fields, config.head_size, positions);
  config.max_context = std::max(positions, config.frequencies.stretched_context);
  return config;
}

void check_tokens(const Config& config, std::span<const Token> tokens) {
  for (const Token token : tokens) {
    require(token >= 0 && token < config.vocabulary, "token ", token,
            " is outside the model's vocabulary of ", config.vocabulary);
  }
}

GenerationDefaults parse_generation_defaults(std::string_view config_json,
                                             const std::optional<std::string>& generation_json,
                                             const std::function<void(std::string_view)>& log) {
  GenerationDefaults defaults;
  add_end_tokens(Fields::parse(config_json, "config.json"), defaults.end_tokens);
  const Fields fields = Fields::parse(generation_json.value_or("{}"), "generation_config.json");
  add_end_tokens(fields, defaults.end_tokens);

  const bool samples = fields.flag("do_sample", false);
  defaults.sampling = {
      .temperature = samples ? fields.number("temperature", 1) : 0,
      .top_k = static_cast<int>(fields.integer("top_k", {0, INT32_MAX}, samples ? 50 : 0)),
      .top_p = fields.number("top_p", 1),
      .repetition_penalty = fields.number("repetition_penalty", 1)};
  try {
    ops::check_sampling(defaults.sampling);
  } catch (const Error& error) {
    fail("generation_config.json: ", error.what());
  }

  for (const auto& [key, neutral] : {std::pair{"min_p", 0},
                                     {"typical_p", 1},
                                     {"num_beams", 1},
                                     {"no_repeat_ngram_size", 0},
                                     {"presence_penalty", 0}}) {
    if (log && fields.has(key) && fields.raw(key) != neutral) {
      log(concat("generation_config.json: ", key, " is not supported, and is ignored"));
    }
  }
  return defaults;
}

}  // namespace flashmoon::llm
