#include "llm/config.h"

#include <algorithm>

#include "io/diagnosis.h"
#include "llm/fields.h"

namespace flashmoon::llm {
namespace {

/// What differs between the families, with the defaults of transformers' classes.
struct Family {
  std::string_view model_type;
  bool qk_norm;
  /// Qwen2 has biases on Q, K and V alone, and no key for them.
  bool always_qkv_bias;
  int64_t default_vocabulary;
  int64_t default_intermediate;
  int64_t default_positions;
  std::optional<int64_t> default_head_size;
};

constexpr std::array kFamilies{
    Family{"qwen3", true, false, 151936, 22016, 32768, 128},
    Family{"qwen2", false, true, 151936, 22016, 32768, std::nullopt},
    Family{"llama", false, false, 32000, 11008, 2048, std::nullopt},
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

LayerConfig parse_layer(const Fields& fields, const Family& family, int64_t hidden) {
  LayerConfig layer;
  layer.intermediate = fields.integer("intermediate_size", kWidths, family.default_intermediate);
  layer.heads = fields.integer("num_attention_heads", kCounts, 32);
  layer.kv_heads = fields.integer("num_key_value_heads", kCounts, layer.heads);
  fields.expect(layer.heads % layer.kv_heads == 0, "num_key_value_heads",
                concat("a divisor of the ", layer.heads, " attention heads"));
  layer.head_size =
      fields.integer("head_dim", kCounts, family.default_head_size.value_or(hidden / layer.heads));
  require(layer.head_size % 2 == 0, "config.json: the head size is ", layer.head_size,
          ", but RoPE needs an even one");
  layer.output_bias = !family.always_qkv_bias && fields.flag("attention_bias", false);
  layer.qkv_bias = family.always_qkv_bias || layer.output_bias;
  layer.qk_norm = family.qk_norm;
  return layer;
}

void refuse_quantized(const Fields& fields) {
  const io::Json& settings = fields.raw("quantization_config");
  if (settings.empty()) return;
  const io::Json& method = io::member(settings, "quant_method");
  // MLX names no method, and repeats its settings under a key of its own.
  const std::string maker = method.is_string()           ? io::excerpt(method.get<std::string>())
                            : fields.has("quantization") ? "MLX"
                                                         : io::excerpt_of(settings);
  fail("config.json: quantization_config says that the weights were quantized by ", maker,
       ", whose format is not supported. ", kUseTheOriginal);
}

bool lists_only(const Fields& fields, const char* key,
                std::initializer_list<std::string_view> allowed) {
  return std::ranges::all_of(fields.list(key), [&](const io::Json& item) {
    return item.is_string() && std::ranges::count(allowed, item.get<std::string>()) > 0;
  });
}

void refuse_sliding_windows(const Fields& fields, const Config& config) {
  const bool is_on = fields.flag("use_sliding_window", false) && !fields.is_null("sliding_window");
  // A window as long as the longest context hides nothing.
  const bool hides_nothing =
      is_on && fields.integer("sliding_window", {0, INT32_MAX}, 4096) >= config.max_context;
  const std::string_view harmless = hides_nothing ? "sliding_attention" : "full_attention";
  fields.refuse_if(!lists_only(fields, "layer_types", {"full_attention", "attention", harmless}),
                   "layer_types");
  // Only the layers from max_window_layers on would slide.
  fields.refuse_if(
      is_on && !hides_nothing && !fields.has("layer_types") &&
          fields.integer("max_window_layers", {0, INT32_MAX}, 28) < std::ssize(config.layers),
      "use_sliding_window");
}

void refuse_other_maths(const Fields& fields, const Config& config) {
  refuse_quantized(fields);
  refuse_sliding_windows(fields, config);
  fields.refuse_if(!lists_only(fields, "hidden_act", {"silu", "swish"}), "hidden_act");
  fields.refuse_if(fields.flag("mlp_bias", false), "mlp_bias");
  fields.refuse_if(fields.flag("rope_interleaved", false), "rope_interleaved");
  fields.refuse_if(!fields.flag("is_causal", true), "is_causal");
  fields.refuse_if(!fields.raw("per_layer_config").empty(), "per_layer_config");
}

}  // namespace

Async<std::string> read_config_json(const Sources& files) {
  std::exception_ptr missing;
  try {
    co_return co_await read_text(files, "config.json");
  } catch (const MissingFile&) {
    missing = std::current_exception();
  }
  const std::optional<std::string> adapter = co_await read_optional_text(files, kAdapterConfig);
  if (!adapter) std::rethrow_exception(missing);
  const Fields fields = Fields::parse(*adapter, kAdapterConfig);
  fail("there is ", kAdapterConfig,
       " but no config.json: this is not a model, but a LoRA or other adapter for ",
       io::excerpt(fields.text("base_model_name_or_path", "one")), ". ", kMergeIt);
}

Config parse_config(std::string_view config_json) {
  const Fields fields = Fields::parse(config_json, "config.json");
  const Family& family = family_of(fields);
  Config config;
  config.vocabulary = fields.integer("vocab_size", {1, (1 << 20) + 1}, family.default_vocabulary);
  config.hidden = fields.integer("hidden_size", kWidths, 4096);
  config.layers.assign(fields.integer("num_hidden_layers", kCounts, 32),
                       parse_layer(fields, family, config.hidden));
  config.epsilon = fields.positive("rms_norm_eps", 1e-6);
  config.tied_embeddings = fields.flag("tie_word_embeddings", false);
  config.weights_file = fields.text("transformers_weights", "");

  const int64_t positions =
      fields.integer("max_position_embeddings", {2, (1 << 24) + 1}, family.default_positions);
  config.rotations = {parse_frequencies(fields, config.layers[0].head_size, positions)};
  config.max_context = std::max(positions, config.rotations[0].stretched_context);
  refuse_other_maths(fields, config);
  return config;
}

void check_tokens(const Config& config, std::span<const Token> tokens) {
  for (const Token token : tokens) {
    require(token >= 0 && token < config.vocabulary, "token ", token,
            " is outside the model's vocabulary of ", config.vocabulary);
  }
}

}  // namespace flashmoon::llm
