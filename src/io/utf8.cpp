#include "io/utf8.h"

#include "core/message.h"

namespace flashmoon::io {
namespace {

enum class Form : std::uint8_t { whole, unfinished, broken };

struct Character {
  std::size_t size;
  Form form;
};

Character scan(std::string_view bytes) {
  const auto lead = static_cast<std::uint8_t>(bytes.front());
  if (lead < 0x80) return {1, Form::whole};
  if (lead < 0xC2 || lead > 0xF4) return {1, Form::broken};
  const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
  int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (std::size_t i = 1; i < size; ++i, low = 0x80, high = 0xBF) {
    if (i == bytes.size()) return {i, Form::unfinished};
    const auto byte = static_cast<std::uint8_t>(bytes[i]);
    if (byte < low || byte > high) return {i, Form::broken};
  }
  return {size, Form::whole};
}

std::size_t valid_bytes(std::string_view text) {
  std::size_t at = 0;
  while (at < text.size()) {
    const auto [size, form] = scan(text.substr(at));
    if (form != Form::whole) break;
    at += size;
  }
  return at;
}

}  // namespace

bool is_utf8(std::string_view text) { return valid_bytes(text) == text.size(); }

void require_utf8(std::string_view text, std::string_view name) {
  const bool utf16 = text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF");
  const std::size_t valid = valid_bytes(text);
  require(valid == text.size(), name, " is not valid UTF-8 at byte ", valid,
          utf16 ? ": it looks like UTF-16" : "");
}

std::string take_characters(std::string& bytes) {
  std::string text;
  std::string_view rest = bytes;
  while (!rest.empty()) {
    const auto [size, form] = scan(rest);
    if (form == Form::unfinished) break;
    text += form == Form::whole ? rest.substr(0, size) : kReplacementCharacter;
    rest.remove_prefix(size);
  }
  bytes.erase(0, bytes.size() - rest.size());
  return text;
}

std::string_view first_character(std::string_view text) {
  return text.empty() ? text : text.substr(0, scan(text).size);
}

std::string_view last_character(std::string_view text) {
  if (text.empty()) return text;
  std::size_t start = text.size() - 1;
  while (start > 0 && (text[start] & 0xC0) == 0x80) --start;
  return text.substr(start);
}

std::string to_utf8(std::uint32_t code) {
  const int tail = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  constexpr std::uint32_t kLeads[] = {0x00, 0xC0, 0xE0, 0xF0};
  std::string bytes(1, static_cast<char>(kLeads[tail] | code >> 6 * tail));
  for (int n = tail - 1; n >= 0; --n) bytes += static_cast<char>(0x80 | (code >> 6 * n & 0x3F));
  return bytes;
}

}  // namespace flashmoon::io
