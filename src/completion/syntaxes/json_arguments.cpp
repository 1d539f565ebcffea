#include "completion/syntaxes/json_arguments.h"

#include <utility>

#include "completion/syntaxes/pattern.h"

namespace flashmoon::completion {

bool JsonArguments::step(std::string_view& text, bool is_last, std::string& json) {
  if (text.empty()) return false;
  if (depth_ == 0) {
    const Match start = match(" {", text, is_last);
    if (start.is_undecided()) return false;
    text.remove_prefix(start.bytes);
    json += start ? "{" : "{}";
    depth_ = 1;
    has_ended_ = !start;
    return true;
  }
  const char byte = text[0];
  if (is_in_string_) {
    if (!std::exchange(is_escaped_, !is_escaped_ && byte == '\\')) is_in_string_ = byte != '"';
  } else if (byte == '<') {
    // The model has left a brace open, and this is a marker.
    return has_ended_ = true;
  } else {
    is_in_string_ = byte == '"';
    depth_ += (byte == '{') - (byte == '}');
    has_ended_ = depth_ == 0;
  }
  // Small models break a string's lines without an escape.
  if (is_in_string_ && static_cast<std::uint8_t>(byte) < ' ') {
    append_escaped(json, byte);
  } else {
    json += byte;
  }
  text.remove_prefix(1);
  return true;
}

void append_escaped(std::string& json, char byte) {
  if (byte != '"' && byte != '\\' && static_cast<std::uint8_t>(byte) >= ' ') {
    json += byte;
    return;
  }
  const std::string quoted = text_of(std::string(1, byte));
  json.append(quoted, 1, quoted.size() - 2);
}

std::string json_string(std::string_view text) { return text_of(text); }

Json value_in(std::string_view text) {
  if (text == "True" || text == "False") return text == "True";
  if (text == "None") return nullptr;
  try {
    return parse(text, "a value");
  } catch (const Error&) {
    return Json::value_t::discarded;
  }
}

}  // namespace flashmoon::completion
