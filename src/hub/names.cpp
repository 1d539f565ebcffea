#include "hub/names.h"

#include <algorithm>
#include <charconv>

namespace flashmoon::hub {
namespace {

bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

bool is_plain_character(char c) { return is_word_character(c) || c == '-' || c == '.'; }

/// Windows drops a trailing dot or space, and gives '\' and ':' meanings of their own.
bool is_path_part(std::string_view text) {
  const auto is_special = [](unsigned char c) {
    return c < ' ' || c == 0x7F || c == '\\' || c == ':';
  };
  return !text.empty() && text.back() != '.' && text.back() != ' ' &&
         std::ranges::none_of(text, is_special);
}

bool is_hex(std::string_view text, std::size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

}  // namespace

bool is_plain_name(std::string_view text) {
  return !text.empty() && text.size() <= 96 && std::ranges::all_of(text, is_plain_character) &&
         is_word_character(text.front()) && is_word_character(text.back()) &&
         text.find("--") == text.npos && text.find("..") == text.npos;
}

bool is_file_name(std::string_view text) {
  return std::ranges::all_of(split(text, '/'), is_path_part);
}

bool is_revision(std::string_view text) {
  return std::ranges::all_of(split(text, '/'), is_plain_name);
}

bool is_etag(std::string_view text) { return is_plain_name(text); }
bool is_git_hash(std::string_view text) { return is_hex(text, 40); }
bool is_sha256(std::string_view text) { return is_hex(text, 64); }

std::string percent_encode(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (is_plain_character(c) || c == '/') {
      encoded += c;
    } else {
      encoded += {'%', kDigits[byte / 16], kDigits[byte % 16]};
    }
  }
  return encoded;
}

std::string percent_decode(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    const std::string digits = lower_case(text.substr(1, 2));
    const bool is_escape = text[0] == '%' && is_hex(digits, 2);
    decoded += is_escape ? static_cast<char>(std::stoi(digits, nullptr, 16)) : text[0];
    text.remove_prefix(is_escape ? 3 : 1);
  }
  return decoded;
}

std::string printable(std::string_view text) {
  std::string shown(text.substr(0, 300));
  std::ranges::replace_if(shown, [](char c) { return c < ' ' || c > '~'; }, '?');
  return shown;
}

std::optional<std::int64_t> parse_count(std::string_view text) {
  std::int64_t count = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || stop != text.data() + text.size() || count < 0) return std::nullopt;
  return count;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t at = 0; (at = text.find(separator)) != text.npos; text.remove_prefix(at + 1))
    parts.push_back(text.substr(0, at));
  parts.push_back(text);
  return parts;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return lower;
}

std::string trim(std::string_view text, std::string_view padding) {
  text.remove_prefix(std::min(text.find_first_not_of(padding), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(padding) + 1));
}

}  // namespace flashmoon::hub
