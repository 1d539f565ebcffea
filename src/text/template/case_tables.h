// Unicode's full case mappings, in which ß becomes SS and a word's last Σ becomes ς. Natively they
// come from utf8proc, and in JavaScript from the host. The text is valid UTF-8.
#pragma once

#include <string>
#include <string_view>

namespace flashmoon::text::jinja {

std::string to_lower(std::string_view text);
std::string to_upper(std::string_view text);

}  // namespace flashmoon::text::jinja
