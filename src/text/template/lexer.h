// Cuts a template into tokens, with Jinja's trim_blocks and lstrip_blocks both on.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/message.h"
#include "io/diagnosis.h"

namespace flashmoon::text::jinja {

struct Token {
  /// A word is a name, a keyword, an operator or a tag's delimiter.
  enum class Kind : std::uint8_t { text, word, string, number, end };
  Kind kind;
  int line;
  std::string text;
};

/// The last token is the `end`. Comments and the signs that control white space leave none.
std::vector<Token> tokenize(std::string_view source);

bool starts_name(char first);

/// A template chooses much of what its errors say.
template <class... Parts>
[[noreturn]] void fail_at(int line, const Parts&... parts) {
  fail("chat template, line ", line, ": ", io::excerpt(concat(parts...), 400));
}

}  // namespace flashmoon::text::jinja
