// How a model asks to be sampled, and when to stop.
#pragma once

#include "llm/config.h"

namespace flashmoon::llm {

struct GenerationDefaults {
  Sampling sampling;
  std::vector<Token> end_tokens;
  /// Never chosen. All are in the vocabulary.
  std::vector<Token> suppressed;
  std::optional<int64_t> max_tokens;
};

/// From generation_config.json, or from config.json if there is none. The end tokens are those of
/// both. `warn` is told of each setting that would change the tokens, and is not followed.
GenerationDefaults parse_generation_defaults(const Config& config, std::string_view config_json,
                                             const std::optional<std::string>& generation_json,
                                             const Warn& warn);

}  // namespace flashmoon::llm
