// Matches the start of a text that may still grow.
#pragma once

#include <cstdint>
#include <string_view>

namespace flashmoon::completion {

/// Of a tool.
inline constexpr std::size_t kMaxNameBytes = 64;
bool is_name_letter(char letter);

struct Match {
  enum class Outcome : std::uint8_t { no, undecided, yes };

  Outcome outcome = Outcome::no;
  std::size_t bytes = 0;
  /// What '@' or '*' stood for.
  std::string_view name{};

  explicit operator bool() const { return outcome == Outcome::yes; }
  bool is_undecided() const { return outcome == Outcome::undecided; }
};

/// In a pattern, a space stands for any white space or none, '@' for a tool's name, and '*' for all
/// before the pattern's next character. No match is longer than 256 bytes, which bounds the text
/// that a reader holds back, and its work for each byte. Nothing is undecided if the text
/// `is_last`.
Match match(std::string_view pattern, std::string_view text, bool is_last);

}  // namespace flashmoon::completion
