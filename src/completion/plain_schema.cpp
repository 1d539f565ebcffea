#include "completion/plain_schema.h"

#include <charconv>
#include <deque>
#include <map>
#include <optional>
#include <utility>

#include "completion/schema_cost.h"
#include "completion/schema_keywords.h"
#include "core/message.h"
#include "io/diagnosis.h"

namespace flashmoon::completion {
namespace {

constexpr std::size_t kMaxSchemaDepth = 48;
constexpr std::int64_t kMaxSubschemas = 5'000;
constexpr double kMaxSchemaCost = 20'000;

/// A URL's fragment, without its %XX.
std::string unescaped_fragment(std::string_view fragment) {
  std::string text;
  for (std::size_t at = 0; at < fragment.size(); ++at) {
    unsigned char byte = fragment[at];
    if (byte == '%' && at + 2 < fragment.size()) {
      const char* const digits = fragment.data() + at + 1;
      at += std::from_chars(digits, digits + 2, byte, 16).ptr - digits;
    }
    text += static_cast<char>(byte);
  }
  return text;
}

class Restater {
 public:
  Restater(const Json& root, double& spent) : root_(root), spent_(spent) {}

  Json run() {
    try {
      auto [plain, cost] = restate(root_);
      spent_ += cost.size + defined_size_;
      for (std::size_t index = 0; index < definitions_.size(); ++index) {
        plain["$defs"][concat(index)] = std::move(definitions_[index].plain.json);
      }
      return std::move(plain);
    } catch (const Error& error) {
      std::string place;
      for (const std::string& step : path_)
        place = step.starts_with('#') ? step : concat(place, '/', step);
      fail("at ", io::excerpt(place), ", ", error.what());
    }
  }

 private:
  struct Plain {
    Json json = Json::object();
    SchemaCost cost;
  };

  enum class Form : std::uint8_t {
    in_place,
    reference,
    /// llguidance does not look through references to see that the branches of a oneOf exclude
    /// each other.
    written_out,
  };

  struct Definition {
    Plain plain;
    /// Or not finished yet.
    bool is_recursive = true;
  };

  /// A failure leaves `path_` at its place.
  Plain restate_at(std::string step, const Json& schema, Form form = Form::in_place) {
    require(path_.size() <= kMaxSchemaDepth, "the schema is more than ", kMaxSchemaDepth,
            " levels deep");
    path_.push_back(std::move(step));
    // As a definition, a oneOf ends the recursion of the branches that are written out in it.
    if (form == Form::in_place && schema.contains("oneOf")) form = Form::reference;
    Plain plain = form == Form::reference ? refer_to(schema) : restate(schema, form);
    path_.pop_back();
    return plain;
  }

  Plain restate(const Json& schema, Form form = Form::in_place) {
    require(++subschemas_ <= kMaxSubschemas, "the schema has more than ", kMaxSubschemas,
            " subschemas");
    if (schema == true) return {};
    // Zod writes this for what may be absent.
    if (schema == false || (schema.contains("not") && schema["not"] == Json::object()))
      return {false, {}};
    require(schema.is_object(), "a schema must be an object, true or false");
    const bool was_rebased = std::exchange(is_rebased_, is_rebased_ || changes_base(schema));

    Plain plain{Json::object(), SchemaCost::of_keywords(schema)};
    std::optional<SchemaCost> met;
    for (const auto& [name, value] : schema.get_ref<const Json::object_t&>()) {
      if (const std::optional<SchemaCost> cost = apply(name, value, plain.json, form)) {
        met = met ? met->meeting(*cost) : cost;
      } else if (!hold(schema, name, value, plain)) {
        restate_keyword(schema, name, value, plain.json);
      }
    }
    if (met) plain.cost = plain.json.size() > 1 ? met->meeting(plain.cost) : *met;
    require(spent_ + defined_size_ + plain.cost.size <= kMaxSchemaCost,
            spent_ > 0 ? "the request's schemas together are" : "the schema is",
            " too complex to compile in a second");

    // Pydantic leaves a tag that has a default optional, and without it the branches overlap.
    static const Json::json_pointer tag("/discriminator/propertyName");
    if (schema.contains("oneOf") && schema.contains(tag)) {
      plain.json["allOf"].push_back({{"required", Json::array({schema[tag]})}});
    }
    is_rebased_ = was_rebased;
    return plain;
  }

  /// For the keywords that constrain the same value as their schema does.
  std::optional<SchemaCost> apply(const std::string& name, const Json& value, Json& plain,
                                  Form form) {
    if (name == "const" || name == "enum") check_constant(value);
    if (name == "const") {
      plain[name] = value;
      return SchemaCost::of_constant(value);
    }
    if (name == "$ref") {
      const Json& target = resolve(value);
      Plain part = restate_at(value.get<std::string>(), target,
                              form == Form::in_place ? Form::reference : form);
      plain["allOf"].push_back(std::move(part.json));
      return part.cost;
    }
    if (name != "enum" && name != "allOf" && name != "anyOf" && name != "oneOf")
      return std::nullopt;
    require(value.is_array() && !value.empty(), name, " must be an array with at least one item");
    std::optional<SchemaCost> all;
    for (std::size_t index = 0; const Json& item : value) {
      Plain part = name == "enum" ? Plain{item, SchemaCost::of_constant(item)}
                                  : restate_at(concat(name, '/', index++), item,
                                               name == "oneOf" ? Form::written_out : form);
      plain[name].push_back(std::move(part.json));
      all = !all ? part.cost : name == "allOf" ? all->meeting(part.cost) : all->or_else(part.cost);
    }
    return name == "oneOf" ? all.value().told_apart() : all;
  }

  /// For the keywords with the schemas of properties and items. False for any other.
  bool hold(const Json& schema, const std::string& name, const Json& value, Plain& plain) {
    // Before 2020, a tuple was `items` and its rest `additionalItems`.
    const bool is_old_tuple = schema.contains("items") && schema["items"].is_array();
    if (name == "properties" || name == "patternProperties") {
      require(value.is_object(), name, " must be an object");
      Json::object_t parts;
      parts.reserve(value.size());
      for (const auto& [key, item] : value.get_ref<const Json::object_t&>()) {
        Plain part = restate_at(concat(name, '/', key), item);
        name == "properties" ? plain.cost.hold(part.cost) : plain.cost.hold_many(part.cost);
        parts.emplace_back(key, std::move(part.json));
      }
      plain.json[name] = std::move(parts);
    } else if (name == (is_old_tuple ? "items" : "prefixItems")) {
      require(value.is_array(), name, " must be an array");
      for (std::size_t index = 0; const Json& item : value) {
        Plain part = restate_at(concat(name, '/', index++), item);
        plain.cost.hold(part.cost);
        plain.json["prefixItems"].push_back(std::move(part.json));
      }
    } else if (name == (is_old_tuple ? "additionalItems" : "items") ||
               name == "additionalProperties") {
      Plain part = restate_at(name, value);
      plain.cost.hold_many(part.cost);
      plain.json[name == "additionalItems" ? "items" : name] = std::move(part.json);
    } else {
      return false;
    }
    return true;
  }

  Plain refer_to(const Json& schema) {
    const auto [entry, is_new] = indices_.emplace(&schema, definitions_.size());
    if (is_new) {
      Definition& definition = definitions_.emplace_back();
      const std::int64_t before = recursions_;
      definition.plain = restate(schema);
      definition.is_recursive = recursions_ > before;
      if (definition.is_recursive) defined_size_ += definition.plain.cost.size;
    }
    const Definition& definition = definitions_[entry->second];
    recursions_ += definition.is_recursive ? 1 : 0;
    // Recursion is written out only as far as another schema meets it.
    return {
        Json{{"$ref", concat("#/$defs/", entry->second)}},
        definition.is_recursive ? SchemaCost::of_recursion(defined_size_) : definition.plain.cost};
  }

  const Json& resolve(const Json& reference) const {
    const std::string text = reference.is_string() ? reference.get<std::string>() : "";
    require((text == "#" || text.starts_with("#/")) && !is_rebased_,
            "$ref must point into this schema from its root, as \"#/$defs/name\" does");
    try {
      return root_.at(Json::json_pointer(unescaped_fragment(text.substr(1))));
    } catch (const Json::exception&) {
      fail("the schema has nothing at ", io::excerpt(text));
    }
  }

  bool changes_base(const Json& schema) const {
    return &schema != &root_ && schema.contains("$id") &&
           !text_of(schema["$id"]).starts_with("\"#");
  }

  const Json& root_;
  double& spent_;
  std::vector<std::string> path_{"#"};
  std::deque<Definition> definitions_;
  std::map<const Json*, std::size_t> indices_;
  std::int64_t subschemas_ = 0;
  /// References so far to definitions that are recursive, and the size of those.
  std::int64_t recursions_ = 0;
  double defined_size_ = 0;
  /// Whether an `$id` has given `#` another meaning here.
  bool is_rebased_ = false;
};

}  // namespace

Json plain_schema(const Json& schema, double& spent) { return Restater(schema, spent).run(); }

}  // namespace flashmoon::completion
