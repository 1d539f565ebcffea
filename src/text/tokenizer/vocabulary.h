// The model's tokens and their ids.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "flashmoon/tokenizer.h"
#include "text/tokenizer/hash_index.h"

namespace flashmoon::text {

/// Byte-level tokens are spelled with one printable character for each byte, such as Ġ for a space.
std::string spell(std::string_view bytes);

/// The reverse. A token with a character that spells no byte stands for itself.
std::string unspell(std::string_view token);

/// Other vocabularies spell a character that they lack by its bytes, as tokens such as <0x0A>.
std::string byte_token(std::uint8_t byte);
std::optional<std::uint8_t> byte_of(std::string_view token);

/// What errors call a tokenizer's file and its two long lists.
struct Origin {
  const char* file = "tokenizer.json";
  const char* tokens = "model.vocab";
  const char* merges = "model.merges";

  [[noreturn]] void refuse_collisions(const char* list) const;
};

class Vocabulary {
 public:
  explicit Vocabulary(Origin origin = {}) : origin_(origin) {}

  /// Both must be new, and the id in [0, kMaxTokens).
  void add(std::string_view token, Token id);

  const Origin& origin() const { return origin_; }
  Token size() const { return size_; }
  /// One more than the highest id. Lower ones may have no token.
  Token id_limit() const { return static_cast<Token>(places_.size()); }
  std::optional<Token> find(std::string_view token) const;
  /// Empty if no token has this id.
  std::string_view token(Token id) const;

 private:
  struct Place {
    std::uint32_t begin = 0;
    std::uint16_t size = 0;
    bool is_taken = false;
  };

  Origin origin_;
  Token size_ = 0;
  std::string text_;           // All the tokens, end to end.
  std::vector<Place> places_;  // In `text_`, by id.
  HashIndex ids_;
};

}  // namespace flashmoon::text
