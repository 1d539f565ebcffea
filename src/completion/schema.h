// JSON schemas, as grammars.
#pragma once

#include "completion/field.h"

namespace flashmoon::completion {

/// The schema that `response_format` asks for, if it does.
std::optional<Json> read_response_format(const Field& format);

/// A Lark expression for the JSON texts that follow the schema. Throws for one past the limits;
/// what cannot be enforced is refused here or by grammar::Matcher.
std::string json_rule(const Json& schema);

/// For the schemas of one grammar, which share a limit. `spent` starts at 0.
std::string json_rule(const Json& schema, double& spent);

}  // namespace flashmoon::completion
