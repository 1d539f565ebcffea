#include "completion/syntaxes/pattern.h"

namespace flashmoon::completion {

bool is_name_letter(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
         (letter >= '0' && letter <= '9') || letter == '_' || letter == '-' || letter == '.';
}

Match match(std::string_view pattern, std::string_view text, bool is_last) {
  constexpr std::size_t kMaxBytes = 256;
  is_last |= text.size() >= kMaxBytes;
  text = text.substr(0, kMaxBytes);
  std::string_view name;
  std::size_t at = 0;
  const auto take_while = [&](auto belongs) {
    const std::size_t start = at;
    while (at < text.size() && belongs(text[at])) ++at;
    return text.substr(start, at - start);
  };
  for (const char& wanted : pattern) {
    if (at == text.size()) return {is_last ? Match::Outcome::no : Match::Outcome::undecided};
    if (wanted == ' ') {
      take_while([](char byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); });
    } else if (wanted == '@') {
      name = take_while(is_name_letter);
    } else if (wanted == '*') {
      name = take_while([&](char byte) { return byte != (&wanted)[1]; });
    } else if (text[at++] != wanted) {
      return {};
    }
  }
  return {Match::Outcome::yes, at, name};
}

}  // namespace flashmoon::completion
