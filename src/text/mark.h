// Tells a request's text from a template's, all the way to the tokenizer.
//
// A mark follows each character of a request by which it could spell a control token. The template
// carries the marks along however it cuts and joins the text, and cannot find a control token in it
// either. The tokenizer matches no control token across a mark, and then drops the marks.
#pragma once

#include <string>
#include <string_view>

namespace flashmoon::text {

/// A noncharacter, which Unicode sets aside for such uses. Two in a row stand for one of the
/// text's.
inline constexpr std::string_view kMark = "\uFDD0";

inline std::string without_marks(std::string_view text) {
  std::string plain;
  for (std::size_t at = 0; (at = text.find(kMark)) != std::string_view::npos;) {
    const std::size_t kept = text.substr(at + kMark.size()).starts_with(kMark) ? kMark.size() : 0;
    plain += text.substr(0, at + kept);
    text.remove_prefix(at + kept + kMark.size());
  }
  return plain.append(text);
}

}  // namespace flashmoon::text
