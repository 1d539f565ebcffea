#include "text/template/repr.h"

#include <algorithm>
#include <utility>

#include "io/utf8.h"

namespace flashmoon::text::jinja {
namespace {

/// Controls, separators but the space, formats and private use. Python also escapes what its
/// version of Unicode has not assigned.
constexpr std::pair<std::uint32_t, std::uint32_t> kUnprintable[] = {
    {0, 0x1F},          {0x7F, 0xA0},       {0xAD, 0xAD},       {0x600, 0x605},
    {0x61C, 0x61C},     {0x6DD, 0x6DD},     {0x70F, 0x70F},     {0x890, 0x891},
    {0x8E2, 0x8E2},     {0x1680, 0x1680},   {0x180E, 0x180E},   {0x2000, 0x200F},
    {0x2028, 0x202F},   {0x205F, 0x206F},   {0x3000, 0x3000},   {0xE000, 0xF8FF},
    {0xFEFF, 0xFEFF},   {0xFFF9, 0xFFFB},   {0x110BD, 0x110BD}, {0x110CD, 0x110CD},
    {0x13430, 0x1343F}, {0x1BCA0, 0x1BCA3}, {0x1D173, 0x1D17A}, {0xE0000, 0xE00FF},
    {0xF0000, 0x10FFFF}};

std::uint32_t code_point_of(std::string_view character) {
  std::uint32_t code = static_cast<std::uint8_t>(character[0]);
  if (character.size() > 1) code &= 0x7F >> character.size();
  for (const char byte : character.substr(1)) code = code << 6 | (byte & 0x3F);
  return code;
}

void append_character(std::string& text, std::string_view character, char quote) {
  const std::uint32_t code = code_point_of(character);
  const auto is_within = [&](auto range) { return code >= range.first && code <= range.second; };
  if (code == '\n' || code == '\r' || code == '\t') {
    text += code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t";
  } else if (std::ranges::any_of(kUnprintable, is_within)) {
    const int bits = code < 0x100 ? 8 : code < 0x10000 ? 16 : 32;
    text += bits == 8 ? "\\x" : bits == 16 ? "\\u" : "\\U";
    for (int shift = bits - 4; shift >= 0; shift -= 4)
      text += "0123456789abcdef"[code >> shift & 15];
  } else {
    if (code == '\\' || character[0] == quote) text += '\\';
    text += character;
  }
}

void append_string(std::string& text, std::string_view string, Budget& budget) {
  budget.read(string, 8);
  const auto has = [&](char quote) { return string.find(quote) != std::string_view::npos; };
  const char quote = has('\'') && !has('"') ? '"' : '\'';
  text += quote;
  for (; !string.empty(); string.remove_prefix(io::first_character(string).size())) {
    append_character(text, io::first_character(string), quote);
  }
  text += quote;
}

void append_repr(std::string& text, const Value& value, Budget& budget) {
  if (value.is(Type::string)) return append_string(text, value.text(), budget);
  if (value.is(Type::undefined)) return budget.append(text, "Undefined");
  const bool is_dict = value.is(Type::dict), is_tuple = value.is(Type::tuple);
  if (!is_dict && !value.is_array()) return budget.append(text, budget.print(value));
  budget.append(text, is_dict ? "{" : is_tuple ? "(" : "[");
  for (std::size_t at = 0; at < value.items().size(); ++at) {
    if (at > 0) text += ", ";
    if (is_dict) {
      append_repr(text, value.keys()[at], budget);
      text += ": ";
    }
    append_repr(text, value.items()[at], budget);
  }
  text += is_dict ? "}" : !is_tuple ? "]" : value.items().size() == 1 ? ",)" : ")";
}

}  // namespace

std::string to_python(const Value& value, Budget& budget) {
  std::string text;
  append_repr(text, value, budget);
  return text;
}

}  // namespace flashmoon::text::jinja
