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

  /// The id of a token that is cut out of a text whole, rather than merged.
  static std::optional<Token> find_added(const Tokenizer& tokenizer, std::string_view content);

  /// Of a text with the marks of text/mark.h, and without a frame. `control` is in order.
  static std::vector<Token> encode_marked(const Tokenizer& tokenizer, std::string_view text,
                                          std::span<const Token> control);

  /// In order.
  static std::vector<Token> special_tokens(const Tokenizer& tokenizer);
};

}  // namespace flashmoon::detail
