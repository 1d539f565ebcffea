// What an error message can say about a file from a stranger.
#pragma once

#include <string>
#include <string_view>

namespace flashmoon::io {

/// The start of any bytes as one line of UTF-8, with escapes for what could drive a terminal.
std::string excerpt(std::string_view bytes, std::size_t max_bytes = 100);

/// Throws if the contents start like something that people often have in place of the file that
/// they meant, such as a Git LFS pointer. The message says that `name` is that, and not `wanted`.
void refuse_lookalike(std::string_view contents, std::string_view name, std::string_view wanted);

}  // namespace flashmoon::io
