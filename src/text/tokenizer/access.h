// What the model runner needs of a tokenizer, beyond its public calls.
#pragma once

#include "flashmoon/tokenizer.h"
#include "text/tokenizer/tokenizer_config.h"
#include "text/tokenizer/tokenizer_file.h"

namespace flashmoon::detail {

struct TokenizerAccess {
  /// From all of a model's files, where the public constructor takes only one.
  static Tokenizer make(text::TokenizerFile file, const text::TokenizerConfig& config);

  /// Makes a new decoder go on from the text of these tokens, and so keep a first space.
  static void follow(StreamDecoder& decoder, std::span<const Token> earlier);

  /// A token's bytes within a text, a special one's too. Empty if the id has no token.
  static std::string bytes_of(const Tokenizer& tokenizer, Token id);

  /// In order.
  static std::vector<Token> special_tokens(const Tokenizer& tokenizer);
};

}  // namespace flashmoon::detail
