#include "io/diagnosis.h"

#include <cstdint>
#include <utility>

#include "core/message.h"
#include "io/utf8.h"

namespace flashmoon::io {

std::string excerpt(std::string_view bytes, std::size_t max_bytes) {
  std::string start(bytes.substr(0, max_bytes));
  const std::string valid = take_characters(start);
  std::string line;
  for (std::string_view rest = valid; !rest.empty();) {
    const std::string_view character = first_character(rest);
    rest.remove_prefix(character.size());
    const auto last = static_cast<std::uint8_t>(character.back());
    const bool is_control = last < ' ' || last == 0x7F || (character[0] == '\xC2' && last < 0xA0);
    constexpr std::string_view kDigits = "0123456789abcdef";
    line += is_control ? concat("\\x", kDigits[last / 16], kDigits[last % 16]) : character;
  }
  return bytes.size() > max_bytes ? line + "..." : line;
}

void refuse_lookalike(std::string_view contents, std::string_view name, std::string_view wanted) {
  static constexpr std::pair<std::string_view, std::string_view> kKinds[] = {
      {"version https://git-lfs", "a Git LFS pointer (run `git lfs pull`)"},
      {"GGUF", "a GGUF file"},
      {"PK\3\4", "a zip archive, such as a PyTorch or NumPy file"},
      {"\xFF\xFE", "text in UTF-16"},
      {"\xFE\xFF", "text in UTF-16"},
      {"<!", "an HTML page"},
      {"<html", "an HTML page"},
      {"<HTML", "an HTML page"}};
  const std::string_view start = contents.substr(0, 64);
  const std::size_t first = start.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  if (first == std::string_view::npos) return;
  for (const auto& [magic, kind] : kKinds) {
    require(!start.substr(first).starts_with(magic), name, " is ", kind, ", not ", wanted);
  }
}

}  // namespace flashmoon::io
