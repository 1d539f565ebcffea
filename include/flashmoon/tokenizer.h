// BPE, byte-level or in SentencePiece's style, with the ids that Hugging Face's tokenizers gives
// for the same tokenizer.json.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace flashmoon {

namespace detail {
struct TokenizerAccess;
}

using Token = std::int32_t;

/// Immutable, cheap to copy, and safe to use from several threads.
class Tokenizer {
 public:
  /// Takes the contents of a tokenizer.json. An option that is not implemented is an Error.
  /// `Model::tokenizer()` also has the tokens that only a model's other files declare.
  explicit Tokenizer(std::string_view tokenizer_json);

  /// `add_special_tokens` applies the file's post-processor, which adds Llama 3's BOS, for one.
  /// Special tokens written in the text are recognised either way. Invalid UTF-8 is an Error.
  std::vector<Token> encode(std::string_view text, bool add_special_tokens = true) const;

  /// Always valid UTF-8: bytes that form no character become U+FFFD. An id that has no token, as
  /// in the padding of a model's vocabulary, gives no text.
  std::string decode(std::span<const Token> ids, bool skip_special_tokens = true) const;

  /// The id of an added or vocabulary token, spelled as in the file: "<|im_end|>", "Ġthe", "▁the".
  std::optional<Token> find(std::string_view token) const;

 private:
  friend class StreamDecoder;
  friend struct detail::TokenizerAccess;
  struct State;
  explicit Tokenizer(std::shared_ptr<const State> state);
  std::shared_ptr<const State> state_;
};

/// Decodes token by token. No piece splits a character, and the pieces join to what `decode` gives.
class StreamDecoder {
 public:
  explicit StreamDecoder(Tokenizer tokenizer, bool skip_special_tokens = true);

  /// The text that this token completes, which may be none.
  std::string push(Token id);

  /// U+FFFD if a character was left unfinished. The decoder is then ready for another text.
  std::string finish();

 private:
  friend struct detail::TokenizerAccess;
  Tokenizer tokenizer_;
  bool skip_special_tokens_;
  std::string unfinished_;
  bool has_begun_ = false;
};

}  // namespace flashmoon
