// Mistral is Llama with a sliding window, if any, and Ministral says which layers have that. In
// GGUF both are Llama.
#include "llm/families/parts.h"

namespace flashmoon::llm {
namespace {

constexpr std::string_view kMistralDefaults = R"({"intermediate_size": 14336,
    "num_key_value_heads": 8, "max_position_embeddings": 131072, "sliding_window": 4096})";

Config configure_mistral(const Fields& fields) {
  Config config = parse_uniform(fields, parse_attention(fields));
  slide(fields, layers_of_type(fields, config, "sliding_attention", [](int64_t) { return true; }),
        config);
  return config;
}

}  // namespace

const Family kMistral{.model_type = "mistral",
                      .multimodal_type = "mistral3",
                      .defaults = kMistralDefaults,
                      .configure = configure_mistral};
const Family kMinistral{
    .model_type = "ministral", .defaults = kMistralDefaults, .configure = configure_mistral};

}  // namespace flashmoon::llm
