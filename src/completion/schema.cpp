#include "completion/schema.h"

#include "completion/plain_schema.h"

namespace flashmoon::completion {
namespace {

constexpr std::size_t kMaxSchemaBytes = 256 << 10;

/// Between two tokens of JSON: a space, or a new line and its indentation.
constexpr const char* kWhiteSpace = R"( |\n[ \t]{0,40})";
/// With \u, a key could be spelt a second way, and so come again as an additional property.
constexpr const char* kEscapes = R"(nrbtf\")";

}  // namespace

std::optional<Json> read_response_format(const Field& format) {
  if (!format) return std::nullopt;
  const std::string& type = format["type"].one_of({"text", "json_object", "json_schema"});
  if (type == "text") return std::nullopt;
  if (type == "json_object") {
    if (format["schema"])
      format["schema"].refuse(R"(it belongs in json_schema, with the type "json_schema")");
    return Json{{"type", "object"}};
  }
  format["json_schema"].object();
  const Field schema = format["json_schema"]["schema"];
  if (!schema.json().is_boolean()) schema.object();
  try {
    json_rule(schema.json());
  } catch (const Error& error) {
    schema.refuse(error.what(), "invalid_json_schema");
  }
  return schema.json();
}

std::string json_rule(const Json& schema, double& spent) {
  const std::size_t bytes = text_of(schema).size();
  require(bytes <= kMaxSchemaBytes, "the schema has ", bytes, " bytes, but the limit is ",
          kMaxSchemaBytes);
  Json plain = plain_schema(schema, spent);
  require(plain != false, "no value follows the schema");
  plain["x-guidance"] = {{"whitespace_pattern", kWhiteSpace}, {"json_allowed_escapes", kEscapes}};
  return "%json " + text_of(plain);
}

std::string json_rule(const Json& schema) {
  double spent = 0;
  return json_rule(schema, spent);
}

}  // namespace flashmoon::completion
