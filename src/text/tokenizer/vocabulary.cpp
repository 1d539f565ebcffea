#include "text/tokenizer/vocabulary.h"

#include <array>
#include <cstdint>

#include "io/utf8.h"

namespace flashmoon::text {
namespace {

// This bounds the text of a reply, for each of its tokens.
constexpr std::size_t kMaxTokenBytes = 4096;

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

void Vocabulary::add(const std::string& token, Token id) {
  require(token.size() <= kMaxTokenBytes, "tokenizer.json: token ", id, " of model.vocab has ",
          token.size(), " bytes, and the limit is ", kMaxTokenBytes);
  const auto [entry, is_new] = ids_.emplace(token, id);
  require(is_new, "tokenizer.json: model.vocab gives one token the ids ", entry->second, " and ",
          id);
  check_spread(ids_, token, "model.vocab");
  if (id >= std::ssize(tokens_)) tokens_.resize(id + 1);
  require(tokens_[id] == nullptr, "tokenizer.json: model.vocab gives two tokens the id ", id);
  tokens_[id] = &entry->first;
}

std::optional<Token> Vocabulary::find(const std::string& token) const {
  const auto entry = ids_.find(token);
  return entry == ids_.end() ? std::nullopt : std::optional(entry->second);
}

std::string_view Vocabulary::token(Token id) const {
  if (id >= std::ssize(tokens_) || tokens_[id] == nullptr) return {};
  return *tokens_[id];
}

}  // namespace flashmoon::text
