// How a model asks to be sampled, and when to stop.
#pragma once

#include "llm/config.h"
#include "llm/source.h"

namespace flashmoon::llm {

class Fields;

struct GenerationDefaults {
  Sampling sampling;
  std::vector<Token> end_tokens;
  /// Never chosen. All are in the vocabulary.
  std::vector<Token> suppressed;
  std::optional<int64_t> max_tokens;
};

/// From generation_config.json, or from config.json if there is none. The end tokens are those of
/// both. `warn` is told of each setting that would change the tokens, and is not followed.
GenerationDefaults parse_generation_defaults(const Config& config, const Fields& model,
                                             const std::optional<Fields>& generation,
                                             const Warn& warn);

}  // namespace flashmoon::llm
