// What most families read in the same way.
#pragma once

#include "llm/families/family.h"

namespace flashmoon::llm {

inline constexpr Range kWidths{1, (1 << 18) + 1};
inline constexpr Range kCounts{1, 1025};

/// All but the layers' mixers and the rotations.
Config parse_trunk(const Fields& fields, const char* activation_key = "hidden_act");
AttentionConfig parse_attention(const Fields& fields);

/// Llama's design: every layer has this attention, and they share one rotation.
Config parse_uniform(const Fields& fields, const AttentionConfig& attention);

/// For each layer, whether `layer_types` gives it this type rather than full attention. Without
/// that list, `by_default(layer)` says.
std::vector<bool> layers_of_type(const Fields& fields, const Config& config, std::string_view type,
                                 const std::function<bool(int64_t)>& by_default);

/// Gives these layers the `sliding_window`, if there is one.
void slide(const Fields& fields, const std::vector<bool>& layers, Config& config);

/// A GGUF list with a flag for each layer, as `layer_types`.
io::Json restate_layer_types(const Fields& keys, const char* key, std::string_view flagged_type);

inline AttentionConfig& attention_of(Config& config, std::size_t layer) {
  return std::get<AttentionConfig>(config.layers[layer].mixer);
}

}  // namespace flashmoon::llm
