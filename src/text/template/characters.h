// UTF-8 text as Python sees it: a sequence of code points. Malformed bytes are passed through.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "text/template/value.h"

namespace flashmoon::text::jinja {

inline constexpr std::size_t kNowhere = std::string_view::npos;

enum class Ends : std::uint8_t { left, right, both };

int64_t count_characters(std::string_view text);

/// The first `count` characters, or all if there are fewer.
std::string_view first_characters(std::string_view text, int64_t count);

inline bool is_ascii(char byte) { return (byte & 0x80) == 0; }
bool is_space(std::string_view character);

/// The line break that the text starts with, or nothing.
std::string_view line_break_at(std::string_view text);

/// A text of one to nine decimal digits.
std::optional<int64_t> parse_count(std::string_view text);

/// Fills a text on its left to `width` characters. Zeros go after a sign.
std::string pad_number(std::string_view text, int64_t width, char fill, Budget& budget);

/// Removes `characters` from the ends; white space if there are none.
std::string_view strip(std::string_view text, Ends ends,
                       std::optional<std::string_view> characters = {});

}  // namespace flashmoon::text::jinja
