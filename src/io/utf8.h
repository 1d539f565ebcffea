// Checks, repairs and steps through UTF-8.
#pragma once

#include <string>
#include <string_view>

namespace flashmoon::text {

inline constexpr std::string_view kReplacementCharacter = "\uFFFD";

/// Throws an Error that gives the offset of the first invalid byte.
void require_utf8(std::string_view text);

/// Takes all of `bytes` but an unfinished last character. Each longest start of a character that
/// goes wrong, and each stray byte, becomes one U+FFFD, as the Unicode standard recommends.
std::string take_characters(std::string& bytes);

/// Of valid text. Empty if the text is.
std::string_view first_character(std::string_view text);
std::string_view last_character(std::string_view text);

}  // namespace flashmoon::text
