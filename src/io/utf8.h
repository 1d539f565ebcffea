// Checks, repairs and steps through UTF-8.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace flashmoon::io {

inline constexpr std::string_view kReplacementCharacter = "\uFFFD";

bool is_utf8(std::string_view text);

/// Throws an Error that starts with `name`, and gives the offset of the first invalid byte.
void require_utf8(std::string_view text, std::string_view name);

/// Takes all of `bytes` but an unfinished last character. Each longest start of a character that
/// goes wrong, and each stray byte, becomes one U+FFFD, as the Unicode standard recommends.
std::string take_characters(std::string& bytes);

/// Empty if the text is. Malformed bytes count as characters, or as parts of one.
std::string_view first_character(std::string_view text);
std::string_view last_character(std::string_view text);

/// Of a code point up to U+10FFFF.
std::string to_utf8(std::uint32_t code);

}  // namespace flashmoon::io
