#include "text/tokenizer/vocabulary.h"

#include <array>
#include <charconv>
#include <cstdint>
#include <functional>

#include "core/message.h"
#include "io/utf8.h"

namespace flashmoon::text {
namespace {

// This bounds the text of a reply, for each of its tokens.
constexpr std::size_t kMaxTokenBytes = 4096;
constexpr std::size_t kMaxVocabularyBytes = 64 << 20;

/// Latin-1's visible characters spell their own bytes. The other 68 take U+0100 onwards, in order.
struct Alphabet {
  std::array<int, 256> letter_of{};
  std::array<int, 256 + 68> byte_of{};  // -1 for a code point that is no letter.

  constexpr Alphabet() {
    byte_of.fill(-1);
    for (int byte = 0, spare = 256; byte < 256; ++byte) {
      const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      letter_of[byte] = visible ? byte : spare++;
      byte_of[letter_of[byte]] = byte;
    }
  }
};

constexpr Alphabet kAlphabet;

std::uint32_t hash_of(std::string_view token) {
  return static_cast<std::uint32_t>(std::hash<std::string_view>()(token));
}

}  // namespace

std::string spell(std::string_view bytes) {
  std::string token;
  for (const char byte : bytes) {
    const int letter = kAlphabet.letter_of[static_cast<std::uint8_t>(byte)];
    if (letter >= 0x80) token += static_cast<char>(0xC0 | letter >> 6);
    token += letter >= 0x80 ? static_cast<char>(0x80 | (letter & 0x3F)) : byte;
  }
  return token;
}

std::string unspell(std::string_view token) {
  std::string bytes;
  for (std::string_view rest = token; !rest.empty();) {
    const std::string_view utf8 = io::first_character(rest);
    const int letter = utf8.size() == 1 ? utf8[0] & 0x7F : (utf8[0] & 0x1F) << 6 | (utf8[1] & 0x3F);
    if (utf8.size() > 2 || letter >= std::ssize(kAlphabet.byte_of) ||
        kAlphabet.byte_of[letter] < 0) {
      return std::string(token);
    }
    bytes += static_cast<char>(kAlphabet.byte_of[letter]);
    rest.remove_prefix(utf8.size());
  }
  return bytes;
}

std::string byte_token(std::uint8_t byte) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  return concat("<0x", kDigits[byte >> 4], kDigits[byte & 15], '>');
}

std::optional<std::uint8_t> byte_of(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || token.back() != '>') return std::nullopt;
  std::uint8_t byte = 0;
  const bool is_hex = std::from_chars(&token[3], &token[5], byte, 16).ptr == &token[5];
  return is_hex ? std::optional(byte) : std::nullopt;
}

void Origin::refuse_collisions(const char* list) const {
  fail(file, ": more than ", HashIndex::kMaxCollisions, " entries of ", list,
       " collide in a hash table");
}

void Vocabulary::add(std::string_view token, Token id) {
  const auto& [file, tokens, merges] = origin_;
  require(token.size() <= kMaxTokenBytes, file, ": token ", id, " of ", tokens, " has ",
          token.size(), " bytes, and the limit is ", kMaxTokenBytes);
  require(text_.size() + token.size() <= kMaxVocabularyBytes, file, ": ", tokens, " has more than ",
          kMaxVocabularyBytes, " bytes");
  if (const std::optional<Token> twin = find(token)) {
    fail(file, ": ", tokens, " gives one token the ids ", *twin, " and ", id);
  }
  if (id >= id_limit()) places_.resize(id + 1);
  require(!places_[id].is_taken, file, ": ", tokens, " gives two tokens the id ", id);
  if (!ids_.add(hash_of(token), id)) origin_.refuse_collisions(tokens);
  places_[id] = {static_cast<std::uint32_t>(text_.size()), static_cast<std::uint16_t>(token.size()),
                 true};
  text_ += token;
  ++size_;
}

std::optional<Token> Vocabulary::find(std::string_view token) const {
  return ids_.find(hash_of(token),
                   [&](std::uint32_t id) { return this->token(static_cast<Token>(id)) == token; });
}

std::string_view Vocabulary::token(Token id) const {
  if (id >= id_limit()) return {};
  return {text_.data() + places_[id].begin, places_[id].size};
}

}  // namespace flashmoon::text
