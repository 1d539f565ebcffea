#include "completion/schema.h"

#include "grammar/bytes.h"
#include "support/support.h"

namespace flashmoon::grammar::test {
namespace {

using completion::Field;
using completion::Json;
using Texts = std::initializer_list<std::string_view>;

Matcher compiled(std::string_view schema) {
  return {byte_vocabulary(), "start: " + completion::json_rule(completion::parse(schema, "it"))};
}

void expect_language(std::string_view schema, Texts good, Texts bad) {
  const Matcher matcher = compiled(schema);
  for (const std::string_view text : good) EXPECT_TRUE(accepts(matcher, text)) << text;
  for (const std::string_view text : bad) EXPECT_FALSE(accepts(matcher, text)) << text;
}

/// `pattern` for each number below `count`, with that for @ and the next for ^.
std::string repeated(int count, std::string_view pattern) {
  std::string text;
  for (int index = 0; index < count; ++index) {
    for (const char letter : pattern) {
      text += letter == '@' ? concat(index) : letter == '^' ? concat(index + 1) : concat(letter);
    }
  }
  return text;
}

TEST(ResponseFormat, GivesASchemaOrNamesTheField) {
  const auto read = [](std::string_view text) {
    return completion::read_response_format(Field(completion::parse(text, "it"), "format"));
  };
  EXPECT_FALSE(read("null"));
  EXPECT_FALSE(read(R"({"type": "text"})"));
  EXPECT_EQ(read(R"({"type": "json_object"})")->dump(), R"({"type":"object"})");
  EXPECT_EQ(read(R"({"type": "json_schema", "json_schema": {"name": "a", "schema": {"const": 1}}})")
                ->dump(),
            R"({"const":1})");
  EXPECT_ERROR(read(R"({"type": "xml"})"), "format.type is");
  EXPECT_ERROR(read(R"({"type": "json_object", "schema": {}})"), "format.schema: ");
  EXPECT_ERROR(read(R"({"type": "json_schema", "json_schema": {}})"),
               "json_schema.schema is missing");
  EXPECT_ERROR(read(R"({"type": "json_schema", "json_schema": {"schema": {"items": {"if": {}}}}})"),
               "format.json_schema.schema: at #/items, if cannot be enforced");
}

TEST(Schema, AllowsNaturalWhiteSpaceButNoPadding) {
  expect_language(R"({"type": "object"})",
                  {"{}", R"({"a":1})", R"({"a": [1, 2]})", "{\n  \"a\": [\n\t\t1\n  ]\n}"},
                  {"[]", "{  }", "{\n\n}", "{\n" + std::string(41, ' ') + "}", "{}  ", "  {}"});
}

TEST(Schema, KeepsThePropertiesOrderAndSpelling) {
  expect_language(
      R"({"properties": {"z": {"type": "null"}, "a": {}}, "required": ["a", "z"]})",
      {R"({"z":null,"a":1})", R"({"z":null,"a":"é\n","more":1})"},
      {R"({"a":1,"z":null})", R"({"z":null,"a":1,"z":1})", R"({"z":null,"a":1,"\u007a":1})"});
}

TEST(Schema, FollowsReferences) {
  expect_language(
      R"({"$ref": "#/definitions/a~1b%20c", "definitions": {"a/b c": {"const": 1}, "unused": {"not": 1}}})",
      {"1"}, {"2"});
  expect_language(R"({"type": "array", "items": {"$ref": "#", "description": "More"}})",
                  {"[[],[[]]]"}, {"[1]"});
}

TEST(Schema, TellsRecursiveBranchesApartByTheirTag) {
  expect_language(R"({"$ref": "#/$defs/Not", "$defs": {
      "Leaf": {"type": "object", "properties": {"op": {"const": "leaf", "default": "leaf"}}},
      "Not": {"type": "object", "required": ["of"], "properties": {"op": {"const": "not"}, "of": {
        "discriminator": {"propertyName": "op"}, "oneOf": [{"$ref": "#/$defs/Leaf"}, {"$ref": "#/$defs/Not"}]}}}}})",
                  {R"({"of":{"op":"not","of":{"op":"leaf"}}})"},
                  {R"({"of":{}})", R"({"of":{"op":"not"}})"});
}

TEST(Schema, ReadsOlderDraftsAndZodsIdioms) {
  expect_language(R"({"$schema": "http://json-schema.org/draft-04/schema#", "items": [{"const": 1}],
                      "additionalItems": {"type": "integer", "minimum": 3, "exclusiveMinimum": true}})",
                  {"[1,4]"}, {"[4]", "[1,3]"});
  expect_language(
      R"({"anyOf": [{"not": {}}, {"type": "object", "propertyNames": {"type": "string"}}]})",
      {"{}"}, {"1"});
  expect_language(R"({"type": "integer", "minimum": -9007199254740991, "maximum": 1e300})",
                  {"-9007199254740991", "0"}, {"-9007199254740992"});
}

TEST(Schema, WritesNumbersExactly) {
  expect_language(R"({"enum": [0.30000000000000004, 91.16944190372135]})",
                  {"0.30000000000000004", "91.16944190372135"}, {"0.3"});
}

TEST(Schema, AllowsOnlyDatesThatExist) {
  expect_language(R"({"type": "string", "format": "date"})",
                  {R"("2024-02-29")", R"("2000-02-29")", R"("0001-12-31")"},
                  {R"("2023-02-29")", R"("1900-02-29")", R"("0000-01-01")", R"("2024-04-31")"});
  expect_language(R"({"type": "string", "format": "date-time"})",
                  {R"("2023-02-28T23:59:59.5+01:00")"},
                  {R"("2023-02-29T10:00:00Z")", R"("2023-02-28T10:00:60Z")"});
}

TEST(Schema, RefusesWhatCannotBeEnforced) {
  const std::pair<const char*, const char*> cases[] = {
      {"false", "no value follows"},
      {R"({"properties": {"a": {"uniqueItems": true}}})", "at #/properties/a, uniqueItems cannot"},
      {R"({"not": {"type": "null"}})", "not cannot be enforced"},
      {R"({"propertyNames": {"maxLength": 2}})", "propertyNames cannot"},
      {R"({"minProperties": 2})", "a key could be repeated"},
      {R"({"oneOf": [{"type": "number"}, {"type": "integer"}]})", "oneOf may overlap"},
      {R"({"x-guidance": {"lenient": true}, "oneOf": [{}, {}]})", "oneOf may overlap"},
      {R"({"x-guidance": {"lenient": true}, "type": "string", "format": "isbn"})", "format: isbn"},
      {R"~({"type": "string", "pattern": "^(?!a)"})~", "look-around"},
      {R"({"type": "integer", "minimum": 2, "maximum": 1})", "Unsatisfiable"},
      {R"({"const": [9007199254740993]})", "beyond 2^53"},
      {R"({"pattern": ["a"]})", "pattern must be a string"},
      {R"({"required": true})", "required must be an array of strings"},
      {R"({"multipleOf": 0})", "more than 0"},
      {R"({"type": "text"})", "Invalid type: text"},
      {R"({"$ref": "other.json#/a"})", "must point into this schema"},
      {R"({"items": {"$id": "other", "items": {"$ref": "#"}}})", "must point into this schema"},
      {R"({"$ref": "#/$defs/a"})", "has nothing at #/$defs/a"},
      {R"({"$ref": "#"})", "no token can continue"},
  };
  for (const auto& [schema, cause] : cases) EXPECT_ERROR(compiled(schema), cause);
}

TEST(Schema, MergesLargeObjectsThatShareNoProperty) {
  const std::string choices = concat(R"({"enum": [)", repeated(200, "@,"), "200]}");
  expect_language(
      concat(R"({"allOf": [)", repeated(3, R"({"properties": {"p@": )" + choices + "}},"), "{}]}"),
      {R"({"p0":7,"p2":200})"}, {R"({"p1":201})"});
}

TEST(Schema, ThoseOfOneGrammarShareALimit) {
  const Json large = Json::parse(concat(R"({"enum": [)", repeated(15'000, "@,"), "-1]}"));
  double spent = 0;
  completion::json_rule(large, spent);
  EXPECT_ERROR(completion::json_rule(large, spent), "schemas together are too complex");
}

TEST(Schema, RefusesWhatIsPastALimit) {
  const auto chain = [](int links, std::string_view link) {
    return concat(R"({"$ref": "#/$defs/0", "$defs": {)", repeated(links, link), '"', links,
                  R"(": {}}})");
  };
  EXPECT_ERROR(compiled(concat(R"({"title": ")", std::string(300'000, 'a'), "\"}")),
               "the limit is 262144");
  EXPECT_ERROR(compiled(concat(R"({"anyOf": [)", repeated(5000, "{},"), "{}]}")),
               "5000 subschemas");
  EXPECT_ERROR(compiled(chain(1000, R"("@": {"$ref": "#/$defs/^"},)")), "48 levels deep");
  EXPECT_ERROR(
      compiled(chain(20, R"("@": {"properties": {"a": {"type": "object", "$ref": "#/$defs/^"},
                                           "b": {"type": "object", "$ref": "#/$defs/^"}}},)")),
      "too complex");
  EXPECT_ERROR(
      compiled(concat(R"({"allOf": [)",
                      repeated(30, R"({"anyOf": [{"required": ["a@"]}, {"required": ["b@"]}]},)"),
                      "{}]}")),
      "too complex");
}

}  // namespace
}  // namespace flashmoon::grammar::test
