#pragma once

#include "completion/json.h"

namespace flashmoon::completion {

/// Restates a schema in only those keywords that llguidance enforces, with its references in one
/// `$defs`. Whatever follows the result follows the schema. Throws an Error that names the place of
/// what cannot be enforced, or is past a limit. Adds its SchemaCost to `spent`.
Json plain_schema(const Json& schema, double& spent);

}  // namespace flashmoon::completion
