// The keywords of JSON Schema that hold no other schema.
#pragma once

#include <string_view>

#include "completion/json.h"

namespace flashmoon::completion {

/// Adds to `plain` what stands for one keyword of `schema`: nothing, if it only annotates. Throws
/// an Error for one that cannot be enforced.
void restate_keyword(const Json& schema, const std::string& name, const Json& value, Json& plain);

/// How many values a `const` is made of. Throws an Error if it cannot be written exactly.
double constant_size(const Json& value);

}  // namespace flashmoon::completion
