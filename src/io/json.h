// JSON from files that strangers wrote. docs/limits.md sets the limits beside what models need.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string_view>

namespace flashmoon::io {

using Json = nlohmann::json;

inline constexpr std::int64_t kMaxJsonBytes = 16 << 20;
/// A value of two bytes can take a hundred in a tree.
inline constexpr std::int64_t kMaxJsonValues = 1 << 19;
/// The parser keeps all that it has read since the last string, and its errors spell that out.
inline constexpr std::int64_t kMaxBytesBetweenQuotes = 1 << 20;

/// Throws an Error that starts with `source` if the text is not JSON, or is past a limit.
/// Python's NaN, Infinity and -Infinity are read as strings.
Json parse_json(std::string_view text, std::string_view source);

/// Null if `object` has no such member, or is no object.
const Json& member(const Json& object, std::string_view key);

/// The start of a value, for messages.
std::string excerpt_of(const Json& value);

// The two halves of `parse_json`'s checks, for a reader that builds no tree.

/// One quick pass that bounds the time, memory and stack that parsing the text can take.
void check_json_limits(std::string_view text, std::string_view source, std::int64_t max_bytes,
                       std::int64_t max_values,
                       std::int64_t max_string_bytes = kMaxBytesBetweenQuotes);
[[noreturn]] void refuse_json(const Json::exception& error, std::string_view source);

}  // namespace flashmoon::io
