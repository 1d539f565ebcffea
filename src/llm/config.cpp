#include "llm/config.h"

#include <algorithm>

#include "core/message.h"

namespace flashmoon::llm {

bool Config::is_recurrent() const { return std::ranges::any_of(layers, &LayerConfig::delta); }

std::optional<int64_t> Config::short_text() const {
  return std::ranges::max_element(rotations, {}, &Rotation::short_text)->short_text;
}

void check_tokens(const Config& config, std::span<const Token> tokens) {
  for (const Token token : tokens) {
    require(token >= 0 && token < config.vocabulary, "token ", token,
            " is outside the model's vocabulary of ", config.vocabulary);
  }
}

}  // namespace flashmoon::llm
