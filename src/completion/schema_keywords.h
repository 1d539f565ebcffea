// The keywords of JSON Schema that hold no other schema.
#pragma once

#include <string>

#include "completion/json.h"

namespace flashmoon::completion {

/// Adds to `plain` what stands for one keyword of `schema`: nothing, if it only annotates. Throws
/// an Error for one that cannot be enforced.
void restate_keyword(const Json& schema, const std::string& name, const Json& value, Json& plain);

/// Throws an Error if the value of a `const` or an `enum` cannot be written exactly.
void check_constant(const Json& value);

}  // namespace flashmoon::completion
