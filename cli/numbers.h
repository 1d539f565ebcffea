// The numbers that flags and slash commands take. web/src/cli/values.ts reads the same.
#pragma once

#include <CLI/CLI.hpp>

#include "core/message.h"

namespace flashmoon::cli {

/// These give the number in a spelling that CLI11 cannot misread, or throw an Error that starts
/// with `name`. Left to itself, CLI11 takes 010 for octal, and drops the comma of 0,7.
std::string plain_whole_number(std::string_view name, const std::string& text);
std::string plain_real_number(std::string_view name, const std::string& text);

template <class Number>
Number parse_number(std::string_view name, const std::string& text) {
  const auto plain = std::integral<Number> ? plain_whole_number : plain_real_number;
  Number value{};
  require(CLI::detail::lexical_cast(plain(name, text), value), name, " is ", text,
          ", which is out of range");
  return value;
}

}  // namespace flashmoon::cli
