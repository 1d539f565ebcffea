// A request's JSON. Its objects keep their order, which a template and a schema pass on to the
// model.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string_view>

namespace flashmoon::completion {

using Json = nlohmann::ordered_json;

/// Throws an Error that starts with `source` if the text is not JSON, or is past io/json.h's
/// limits.
Json parse(std::string_view text, std::string_view source);

/// On one line.
std::string text_of(const Json& value);

}  // namespace flashmoon::completion
