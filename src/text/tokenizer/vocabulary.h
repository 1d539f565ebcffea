// The model's tokens and their ids.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/message.h"
#include "flashmoon/tokenizer.h"

namespace flashmoon::text {

/// Tokens are spelled with one printable character for each byte, such as Ġ for a space.
std::string spell(std::string_view bytes);

/// The reverse. A token with a character that spells no byte stands for itself.
std::string unspell(std::string_view token);

/// Throws if the entry shares its bucket with more than chance allows. A file could choose keys
/// that all collide, and make loading it take quadratic time.
void check_spread(const auto& table, const auto& key, std::string_view field) {
  constexpr std::size_t kMaxCollisions = 32;
  require(table.bucket_size(table.bucket(key)) <= kMaxCollisions, "tokenizer.json: more than ",
          kMaxCollisions, " entries of ", field, " collide in a hash table");
}

class Vocabulary {
 public:
  Vocabulary() = default;
  Vocabulary(Vocabulary&&) = default;

  /// Both must be new, and the id in [0, kMaxTokens).
  void add(const std::string& token, Token id);

  Token size() const { return static_cast<Token>(ids_.size()); }
  std::optional<Token> find(const std::string& token) const;
  /// Empty if no token has this id.
  std::string_view token(Token id) const;

 private:
  std::unordered_map<std::string, Token> ids_;
  std::vector<const std::string*> tokens_;  // By id: keys of `ids_`, which a move leaves in place.
};

}  // namespace flashmoon::text
