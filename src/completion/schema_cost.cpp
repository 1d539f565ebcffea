// The weights are measured: each makes the slowest use of its keyword take as long as its size
// says.
#include "completion/schema_cost.h"

#include <algorithm>
#include <functional>
#include <string_view>

namespace flashmoon::completion {
namespace {

constexpr double kBytesPerPart = 30;

/// An object's grammar takes quadratic time.
double cost_of_names(double names) { return names * names / 80; }

double cost_of_text(const std::string& text) {
  return static_cast<double>(text.size()) / kBytesPerPart;
}

/// Unicode's classes are large, and folding the case of a class visits each of its characters.
double cost_of_pattern(const std::string& pattern) {
  double classes = 0, unicode_classes = 0;
  bool has_flags = false;
  for (std::string_view rest = pattern; !rest.empty(); rest.remove_prefix(1)) {
    classes += rest[0] == '[' || rest[0] == '\\' ? 1 : 0;
    unicode_classes += rest.starts_with("\\p") || rest.starts_with("\\P") ? 1 : 0;
    has_flags |= rest.starts_with("(?") && !rest.starts_with("(?:") && !rest.starts_with("(?P") &&
                 !rest.starts_with("(?<");
  }
  return 100 + static_cast<double>(pattern.size()) + 150 * unicode_classes +
         (has_flags ? 600 * classes : 0);
}

}  // namespace

SchemaCost SchemaCost::of_keywords(const Json& schema) {
  SchemaCost cost;
  double patterns = 0;
  for (const auto& [name, value] : schema.get_ref<const Json::object_t&>()) {
    if (name == "properties" || name == "required") {
      cost.names = std::max(cost.names, static_cast<double>(value.size()));
      for (const auto& entry : value.items()) {
        if (name == "properties")
          cost.keys.set(std::hash<std::string>{}(entry.key()) % cost.keys.size());
        cost.size += cost_of_text(entry.value().is_string() ? entry.value().get<std::string>()
                                                            : entry.key());
      }
    } else if (name == "patternProperties") {
      // Each is compared with each other.
      for (const auto& entry : value.items())
        patterns += cost_of_pattern(entry.key()) * static_cast<double>(value.size());
    } else if (name == "pattern" && value.is_string()) {
      cost.size += cost_of_pattern(value.get<std::string>());
      // Each further pattern on one string may double its states.
      cost.spread = cost.ways = 2;
    } else if (name == "prefixItems" || name == "items") {
      cost.keys.set();
    } else if (name == "format") {
      cost.size += 50;
    } else if (value.is_number() && !name.ends_with("Length")) {
      cost.size += 8;
    }
  }
  if (patterns > 0) cost.hold_many({patterns});
  if (schema.contains("minProperties") || schema.contains("maxProperties")) {
    // Each optional property then makes an object of its own.
    cost.size += cost.names * (cost.names + cost_of_names(cost.names));
    cost.ways = std::max(cost.ways, 100.0);
    cost.spread = std::max(cost.spread, cost.ways);
  }
  cost.size += cost_of_names(cost.names);
  return cost;
}

SchemaCost SchemaCost::of_constant(const Json& value) {
  SchemaCost cost;
  if (value.is_string()) cost.size += cost_of_text(value.get<std::string>());
  if (!value.is_structured()) return cost;
  cost.keys.set();
  if (value.is_object()) cost.names = static_cast<double>(value.size());
  cost.size += cost_of_names(cost.names);
  for (const auto& entry : value.items()) {
    cost.size += cost_of_text(entry.key());
    cost.hold(of_constant(entry.value()));
  }
  return cost;
}

SchemaCost SchemaCost::of_recursion(double size) {
  SchemaCost cost{.ways = 1 + size, .spread = 1 + size};
  cost.keys.set();
  return cost;
}

void SchemaCost::hold(const SchemaCost& part) {
  size += part.size;
  spread = std::max(spread, part.spread);
  names = std::max(names, part.names);
}

void SchemaCost::hold_many(const SchemaCost& part) {
  hold(part);
  spread = std::max(spread, part.size);
  keys.set();
}

SchemaCost SchemaCost::or_else(const SchemaCost& other) const {
  return {size + other.size, ways + other.ways, spread + other.spread, keys | other.keys,
          std::max(names, other.names)};
}

SchemaCost SchemaCost::meeting(const SchemaCost& other) const {
  const bool overlaps = (keys & other.keys).any();
  const double copies = overlaps ? other.spread : other.ways;
  const double other_copies = overlaps ? spread : ways;
  const double merging =
      cost_of_names(names + other.names) - cost_of_names(names) - cost_of_names(other.names);
  return {size * copies + other.size * other_copies + merging, ways * other.ways,
          std::max(spread * copies, other.spread * other_copies), keys | other.keys,
          names + other.names};
}

SchemaCost SchemaCost::told_apart() const {
  SchemaCost cost = *this;
  cost.size += size * size / 5'000;
  return cost;
}

}  // namespace flashmoon::completion
