#include "io/json.h"

#include <utility>

#include "core/message.h"
#include "io/diagnosis.h"

namespace flashmoon::io {
namespace {

// Copying and printing a Json recurse.
constexpr int kMaxDepth = 64;

/// Where the string that starts at `at` ends. A control character ends it too, and with it the
/// parsing: the parser names that fault.
std::size_t end_of_string(std::string_view text, std::size_t at) {
  while (at < text.size() && text[at] != '"' && static_cast<std::uint8_t>(text[at]) >= ' ') {
    at += text[at] == '\\' ? 2 : 1;
  }
  return at;
}

/// Python writes the floats that JSON lacks as bare words. As strings they pass where nothing reads
/// them, and are refused by name where a number is needed.
std::string quote_python_floats(std::string_view text) {
  std::string quoted;
  for (std::size_t at = 0; at < text.size();) {
    const std::string_view rest = text.substr(at);
    std::size_t word = 0;
    for (const std::string_view name : {"NaN", "Infinity", "-Infinity"}) {
      if (rest.starts_with(name)) word = name.size();
    }
    const std::size_t length =
        rest[0] == '"' ? end_of_string(rest, 1) + 1 : std::max<std::size_t>(word, 1);
    const std::string_view quote = word > 0 ? "\"" : "";
    quoted.append(quote).append(rest.substr(0, length)).append(quote);
    at += length;
  }
  return quoted;
}

}  // namespace

void check_json_limits(std::string_view text, std::string_view source, std::int64_t max_bytes,
                       std::int64_t max_values, std::int64_t max_string_bytes) {
  require(std::ssize(text) <= max_bytes, source, " has ", text.size(), " bytes, and the limit is ",
          max_bytes);
  refuse_lookalike(text, source, "JSON in UTF-8");
  // The parser would take it for the end of the text.
  const std::size_t nul = text.find('\0');
  require(nul == std::string_view::npos, source, " is not JSON in UTF-8: byte ", nul, " is NUL");

  int depth = 0;
  std::int64_t values = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::size_t gap = at;
    for (; at < text.size() && text[at] != '"' && at - gap <= kMaxBytesBetweenQuotes; ++at) {
      const char byte = text[at];
      const bool opens = byte == '[' || byte == '{';
      values += opens || byte == ',';
      depth += opens - (byte == ']' || byte == '}');
      if (depth > kMaxDepth) fail(source, " nests deeper than ", kMaxDepth, " levels");
    }
    if (values > max_values) fail(source, " has more than ", max_values, " values");
    const std::size_t quote = at;
    at = end_of_string(text, quote + 1);
    const bool is_gap_too_long = quote - gap > kMaxBytesBetweenQuotes;
    if (is_gap_too_long || std::cmp_greater(at - quote - 1, max_string_bytes)) {
      fail(source, " has more than ", is_gap_too_long ? kMaxBytesBetweenQuotes : max_string_bytes,
           " bytes in a string or between two, after byte ", gap);
    }
    if (at < text.size() && text[at] != '"') return;
  }
}

void refuse_json(const Json::exception& error, std::string_view source) {
  const std::string_view reason = error.what();
  fail(source, " is not valid JSON: ", excerpt(reason.substr(reason.find("] ") + 2), 300));
}

Json parse_json(std::string_view text, std::string_view source) {
  check_json_limits(text, source, kMaxJsonBytes, kMaxJsonValues);
  try {
    return Json::parse(quote_python_floats(text));
  } catch (const Json::exception& error) {
    refuse_json(error, source);
  }
}

const Json& member(const Json& object, std::string_view key) {
  static const Json absent;
  const auto found = object.find(key);
  return found == object.end() ? absent : *found;
}

std::string excerpt_of(const Json& value) {
  return excerpt(value.dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace flashmoon::io
