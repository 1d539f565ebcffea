// Text from users and servers that is bound for paths, URLs and messages.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace flashmoon::hub {

// Whatever these accept stays inside the folder that it is appended to, on every system.

/// One half of a model id. The cache joins the halves with "--".
bool is_plain_name(std::string_view text);
/// A relative path with '/' between its parts.
bool is_file_name(std::string_view text);
/// A branch, a Git tag or a commit: plain names with '/' between them.
bool is_revision(std::string_view text);
bool is_etag(std::string_view text);
bool is_git_hash(std::string_view text);
bool is_sha256(std::string_view text);

/// For the path of a URL: '/' is kept.
std::string percent_encode(std::string_view text);
/// A '%' without two digits stays.
std::string percent_decode(std::string_view text);

/// Cut short, and with '?' for each byte that is not printable ASCII.
std::string printable(std::string_view text);

/// The whole text as a decimal number that is not negative.
std::optional<std::int64_t> parse_count(std::string_view text);

/// There is one more part than there are separators.
std::vector<std::string_view> split(std::string_view text, char separator);

std::string lower_case(std::string_view text);
std::string trim(std::string_view text, std::string_view padding = " \t\r\n");

}  // namespace flashmoon::hub
