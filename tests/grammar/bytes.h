// A vocabulary in which the first 256 ids are the bytes.
#pragma once

#include <algorithm>
#include <vector>

#include "grammar/grammar.h"

namespace flashmoon::grammar::test {

constexpr Token kAb = 256, kThink = 257, kEnd = 258, kOtherEnd = 259, kUnspelt = 260, kTokens = 261;

inline const Vocabulary& byte_vocabulary() {
  static const Vocabulary vocabulary = [] {
    std::vector<std::string> spellings;
    spellings.reserve(kTokens);
    for (int byte = 0; byte < 256; ++byte) spellings.emplace_back(1, static_cast<char>(byte));
    spellings.insert(spellings.end(), {"ab", "<think>", "<end>", "", ""});
    return Vocabulary::of(spellings, std::vector<Token>{kThink, kEnd},
                          std::vector<Token>{kEnd, kOtherEnd})
        .get();
  }();
  return vocabulary;
}

/// The mask has a word to spare, as that of a model with a padded vocabulary has.
inline std::vector<Token> allowed_after(Matcher& matcher, const std::vector<Token>& reply) {
  std::vector<std::uint32_t> mask(kTokens / 32 + 2, ~0U);
  matcher(reply, mask);
  std::vector<Token> allowed;
  for (Token token = 0; token < 32 * std::ssize(mask); ++token) {
    if ((mask[token / 32] >> token % 32 & 1) != 0) allowed.push_back(token);
  }
  return allowed;
}

inline bool accepts(Matcher matcher, std::string_view text) {
  std::vector<Token> reply;
  const auto allows = [&](Token token) {
    return std::ranges::count(allowed_after(matcher, reply), token) > 0;
  };
  for (const unsigned char byte : text) {
    if (!allows(byte)) return false;
    reply.push_back(byte);
  }
  return allows(kEnd);
}

}  // namespace flashmoon::grammar::test
