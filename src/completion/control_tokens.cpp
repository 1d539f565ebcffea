#include "completion/control_tokens.h"

#include <algorithm>

#include "io/utf8.h"
#include "text/mark.h"
#include "text/tokenizer/access.h"

namespace flashmoon::completion {
namespace {

using detail::TokenizerAccess;

/// The byte by which a token's text is marked: its first sign, such as '<', with more after it.
/// Letters and '_' cannot serve, since templates look for words. Zero for a token that has no sign.
std::uint8_t sign_in(std::string_view token) {
  constexpr std::string_view kSigns = R"(!"#$%&'()*+,-./:;<=>?@[\]^`{|}~)";
  const std::string_view start = token.substr(0, token.size() - io::last_character(token).size());
  const std::size_t sign = start.find_first_of(kSigns);
  if (sign != std::string_view::npos) return start[sign];
  return io::first_character(start).size() > 1 ? start[0] : 0;
}

}  // namespace

ControlTokens::ControlTokens(const Tokenizer& tokenizer, std::span<const std::string_view> markers,
                             std::string_view template_source)
    : ids_(TokenizerAccess::special_tokens(tokenizer)) {
  for (const std::string_view marker : markers) {
    if (const auto id = TokenizerAccess::find_added(tokenizer, marker)) ids_.push_back(*id);
  }
  for (const Token id : tokenizer.encode(template_source, false)) {
    const std::string spelling = TokenizerAccess::bytes_of(tokenizer, id);
    if (sign_in(spelling) != 0 && TokenizerAccess::find_added(tokenizer, spelling) == id) {
      ids_.push_back(id);
    }
  }
  std::ranges::sort(ids_);
  ids_.erase(std::unique(ids_.begin(), ids_.end()), ids_.end());
  for (const Token id : ids_) signs_.set(sign_in(TokenizerAccess::bytes_of(tokenizer, id)));
  signs_.reset(0);
}

std::string ControlTokens::marked_text(std::string_view text) const {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const std::string_view character = io::first_character(text);
    result += character;
    if (signs_[static_cast<std::uint8_t>(character[0])] || character == text::kMark) {
      result += text::kMark;
    }
    text.remove_prefix(character.size());
  }
  return result;
}

Json ControlTokens::marked(const Json& value) const {
  if (value.is_string()) return marked_text(value.get_ref<const std::string&>());
  if (value.is_array()) {
    Json::array_t items;
    for (const Json& item : value) items.push_back(marked(item));
    return items;
  }
  if (!value.is_object()) return value;
  Json::object_t members;
  members.reserve(value.size());
  for (const auto& [key, item] : value.get_ref<const Json::object_t&>()) {
    members.emplace_back(marked_text(key), marked(item));
  }
  return members;
}

}  // namespace flashmoon::completion
