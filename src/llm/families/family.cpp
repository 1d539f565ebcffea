#include "llm/families/family.h"

#include <algorithm>
#include <array>

#include "io/diagnosis.h"

namespace flashmoon::llm {
namespace {

constexpr std::array kFamilies{&kLlama, &kMistral, &kMinistral, &kSmolLm3, &kPhi3,         &kQwen2,
                               &kQwen3, &kQwen35,  &kGemma3,    &kGemma4,  &kGemma4Unified};

const Family* find_family(std::string_view Family::* key, std::string_view name) {
  const auto found =
      std::ranges::find(kFamilies, name, [&](const Family* family) { return family->*key; });
  return name.empty() || found == kFamilies.end() ? nullptr : *found;
}

std::string listed(std::string_view Family::* key) {
  std::string names;
  for (const Family* family : kFamilies) {
    if (!(family->*key).empty()) names += concat(names.empty() ? "" : ", ", family->*key);
  }
  return names;
}

const Family& family_of(const Fields& fields) {
  const std::string type = fields.text("model_type");
  const bool has_experts = fields.raw("num_experts") > 1 || fields.raw("num_local_experts") > 1 ||
                           fields.raw("n_routed_experts") > 1;
  require(!fields.flag("enable_moe_block", has_experts), fields.source(), ": this '",
          io::excerpt(type), "' model is a mixture of experts, which is not supported");
  const Family* family = find_family(&Family::model_type, type);
  require(family != nullptr, fields.source(), ": model_type '", io::excerpt(type),
          "' is not supported; flashmoon runs ", listed(&Family::model_type));
  return *family;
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

}  // namespace

const Family& family_of_architecture(std::string_view architecture, std::string_view file_name) {
  const Family* family = find_family(&Family::architecture, architecture);
  require(family != nullptr, file_name, ": the architecture '", io::excerpt(architecture),
          "' is not supported; flashmoon runs ", listed(&Family::architecture));
  return *family;
}

Fields text_fields(std::string_view config_json) {
  Fields whole = Fields::parse(config_json, "config.json");
  refuse_quantized(whole);
  const Family* family = find_family(&Family::multimodal_type, whole.text("model_type"));
  if (family == nullptr) {
    // The experts of a multimodal model are the better reason to refuse it.
    const io::Json& inner = whole.raw("text_config");
    if (io::member(inner, "num_experts") > 1) family_of({inner, whole.source()});
    family_of(whole);
    return whole;
  }
  io::Json text = whole.object("text_config").with({{"model_type", family->model_type}}).json();
  for (const char* key : {"tie_word_embeddings", "eos_token_id", "transformers_weights"}) {
    if (whole.has(key)) text[key] = whole.raw(key);
  }
  return {text, whole.source()};
}

Config parse_config(const Fields& text_fields) {
  const Family& family = family_of(text_fields);
  const Fields fields = text_fields.with(io::Json::parse(family.defaults));
  fields.refuse_if(fields.flag("mlp_bias", false), "mlp_bias");
  fields.refuse_if(fields.flag("rope_interleaved", false), "rope_interleaved");
  fields.refuse_if(!fields.flag("is_causal", true), "is_causal");
  Config config = family.configure(fields);
  for (const Rotation& rotation : config.rotations) {
    config.max_context = std::max(config.max_context, rotation.stretched_context);
  }
  // A window as long as the longest context hides nothing.
  if (config.window_left >= config.max_context - 1) config.window_left.reset();
  for (LayerConfig& layer : config.layers) {
    auto* attention = std::get_if<AttentionConfig>(&layer.mixer);
    if (attention != nullptr && !config.window_left) attention->slides = false;
  }
  return config;
}

}  // namespace flashmoon::llm
