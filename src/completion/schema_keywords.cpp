#include "completion/schema_keywords.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/message.h"

namespace flashmoon::completion {
namespace {

/// llguidance reads every number as a double.
constexpr double kLargestExact = (1LL << 53) - 1;
/// For items and characters. llguidance counts in 32 bits.
constexpr double kLargestCount = 1e9;

/// llguidance's own dates have a year 0, a 29 February in every year, and leap seconds at any time.
constexpr std::string_view kRealDay =
    R"(^(([1-9]...|0[1-9]..|00[1-9].|000[1-9])-(0[^2]-..|1.-..|02-([01].|2[0-8]))|)"
    R"((..(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)-02-29))";
constexpr std::string_view kRealSecond = "..:..:[0-5]";

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

double number_in(const std::string& name, const Json& value) {
  require(value.is_number(), name, " must be a number");
  return value.get<double>();
}

std::int64_t count_in(const std::string& name, const Json& value) {
  const double count = number_in(name, value);
  require(count >= 0 && count == std::floor(count), name, " must be a whole number, at least 0");
  require(count <= kLargestCount || name.starts_with("max"), name, " is too large");
  return static_cast<std::int64_t>(std::min(count, kLargestCount));
}

void restate_bound(const Json& schema, const std::string& name, const Json& value, Json& plain) {
  const bool is_upper = name.ends_with("aximum");
  const char* const exclusive = is_upper ? "exclusiveMaximum" : "exclusiveMinimum";
  // In draft 4, these only say that the other bound is exclusive.
  if (name == exclusive && value.is_boolean()) return;
  const double bound = number_in(name, value);
  require((is_upper ? -bound : bound) <= kLargestExact, name, " leaves only numbers beyond 2^53");
  const bool is_exclusive = schema.contains(exclusive) && schema[exclusive] == true;
  plain[is_exclusive ? exclusive : name] = std::clamp(bound, -kLargestExact, kLargestExact);
}

void keep_to_real_dates(const Json& format, Json& plain) {
  const std::string pattern = format == "date"        ? concat(kRealDay)
                              : format == "time"      ? concat('^', kRealSecond)
                              : format == "date-time" ? concat(kRealDay, '.', kRealSecond)
                                                      : "";
  if (!pattern.empty()) plain["allOf"].push_back({{"pattern", pattern}});
}

}  // namespace

void restate_keyword(const Json& schema, const std::string& name, const Json& value, Json& plain) {
  if (name == "type") {
    // One that is repeated would be compiled again.
    require(std::set<Json>(value.begin(), value.end()).size() == value.size(),
            "type must name each type once");
    plain[name] = value;
  } else if (name == "required") {
    require(value.is_array() && std::ranges::all_of(value, &Json::is_string),
            "required must be an array of strings");
    plain[name] = value;
  } else if (name == "pattern" || name == "format") {
    require(value.is_string(), name, " must be a string");
    plain[name] = value;
    if (name == "format") keep_to_real_dates(value, plain);
  } else if (is_among(name, {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"})) {
    restate_bound(schema, name, value, plain);
  } else if (name == "multipleOf") {
    require(number_in(name, value) > 0, "multipleOf must be more than 0");
    plain[name] = value;
  } else if (is_among(name, {"minItems", "maxItems", "minLength", "maxLength", "maxProperties"})) {
    plain[name] = count_in(name, value);
  } else if (name == "minProperties") {
    const std::size_t required = schema.contains("required") ? schema["required"].size() : 0;
    plain[name] = count_in(name, value);
    require(plain[name] <= required + 1,
            "minProperties cannot be enforced beyond one more than are required, since a key could "
            "be repeated");
  } else if (name == "uniqueItems") {
    require(value == false, "uniqueItems cannot be enforced");
  } else if (name == "propertyNames") {
    // Zod says this of every record.
    require(value == true || value == Json::object() || value == Json{{"type", "string"}},
            "propertyNames cannot be enforced; use patternProperties");
  } else {
    require(!is_among(name, {"not", "if", "contains", "dependencies", "dependentRequired",
                             "dependentSchemas", "unevaluatedItems", "unevaluatedProperties",
                             "$dynamicRef", "$recursiveRef"}),
            name, " cannot be enforced");
  }
}

void check_constant(const Json& value) {
  require(!value.is_number() || std::abs(value.get<double>()) <= kLargestExact,
          "a constant beyond 2^53 cannot be written exactly");
  if (value.is_structured()) std::ranges::for_each(value, check_constant);
}

}  // namespace flashmoon::completion
