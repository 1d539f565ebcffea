// The numbers that flags and slash commands take. web/src/cli/values.ts reads the same in flags.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace flashmoon::io {

/// Without the ASCII space around it.
std::string_view trimmed(std::string_view text);

/// These throw an Error that starts with `name`. 010 is ten, and 0,7 is refused.
std::int64_t whole_number(std::string_view name, std::string_view text);
double real_number(std::string_view name, std::string_view text);

/// The same numbers in a spelling that CLI11 cannot misread.
std::string plain_whole_number(std::string_view name, std::string_view text);
std::string plain_real_number(std::string_view name, std::string_view text);

}  // namespace flashmoon::io
