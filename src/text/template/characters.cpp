#include "text/template/characters.h"

#include <algorithm>

#include "io/utf8.h"

namespace flashmoon::text::jinja {
namespace {

bool starts_character(std::string_view text, std::size_t at) {
  return at == 0 || (text[at] & 0xC0) != 0x80;
}

}  // namespace

int64_t count_characters(std::string_view text) {
  int64_t count = 0;
  for (std::size_t at = 0; at < text.size(); ++at) count += starts_character(text, at);
  return count;
}

std::string_view first_characters(std::string_view text, int64_t count) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (starts_character(text, at) && count-- == 0) return text.substr(0, at);
  }
  return text;
}

bool is_space(std::string_view character) {
  static constexpr std::string_view kWideSpaces[] = {
      "\xC2\x85", "\u00A0", "\u1680", "\u2000", "\u2001", "\u2002", "\u2003",
      "\u2004",   "\u2005", "\u2006", "\u2007", "\u2008", "\u2009", "\u200A",
      "\u2028",   "\u2029", "\u202F", "\u205F", "\u3000"};
  if (character.size() != 1) return std::ranges::count(kWideSpaces, character) > 0;
  const char byte = character[0];
  return (byte >= '\t' && byte <= '\r') || (byte >= '\x1C' && byte <= ' ');
}

std::string_view line_break_at(std::string_view text) {
  static constexpr std::string_view kBreaks[] = {
      "\r\n", "\n", "\r", "\v", "\f", "\x1C", "\x1D", "\x1E", "\xC2\x85", "\u2028", "\u2029"};
  if (text.empty() || (is_ascii(text[0]) && text[0] >= ' ')) return {};
  const auto* found =
      std::ranges::find_if(kBreaks, [&](std::string_view each) { return text.starts_with(each); });
  return found == std::end(kBreaks) ? "" : *found;
}

std::optional<int64_t> parse_count(std::string_view text) {
  if (text.empty() || text.size() > 9 || text.find_first_not_of("0123456789") != text.npos)
    return std::nullopt;
  return std::stoi(std::string(text));
}

std::string pad_number(std::string_view text, int64_t width, char fill, Budget& budget) {
  const int64_t missing = std::max<int64_t>(width - count_characters(text), 0);
  budget.read(" ", missing);
  const bool has_sign = text.starts_with('-') || text.starts_with('+');
  std::string padded(text);
  padded.insert(fill == '0' && has_sign ? 1 : 0, static_cast<std::size_t>(missing), fill);
  return padded;
}

std::string_view strip(std::string_view text, Ends ends,
                       std::optional<std::string_view> characters) {
  const auto goes = [&](std::string_view character) {
    return characters ? characters->find(character) != std::string_view::npos : is_space(character);
  };
  while (ends != Ends::right && !text.empty() && goes(first_characters(text, 1))) {
    text.remove_prefix(first_characters(text, 1).size());
  }
  while (ends != Ends::left && !text.empty() && goes(io::last_character(text))) {
    text.remove_suffix(io::last_character(text).size());
  }
  return text;
}

}  // namespace flashmoon::text::jinja
