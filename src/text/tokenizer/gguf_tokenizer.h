// Reads the `tokenizer.*` keys of a GGUF file's metadata as the files that they were made from.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "flashmoon/tokenizer.h"
#include "io/json.h"

namespace flashmoon::text {

struct GgufTokenizer {
  Tokenizer tokenizer;
  /// A tokenizer_config.json that names the special tokens.
  std::string config_json;
  std::optional<std::string> chat_template;
  /// Every token that ends a reply, in the order of their ids.
  std::vector<Token> end_tokens;
};

GgufTokenizer read_gguf_tokenizer(const io::Json& metadata,
                                  const std::function<void(std::string_view)>& warn);

}  // namespace flashmoon::text
