// Qwen3.5 and Qwen3-Coder. A string has no quotes, so only the tool's schema tells it from a
// number:
//
//     <tool_call>
//     <function=weather>
//     <parameter=city>
//     Oslo
//     </parameter>
//     </function>
//     </tool_call>
//
// Under a grammar, a JSON object takes the parameters' place.
#include <algorithm>
#include <set>
#include <utility>

#include "completion/syntaxes/json_arguments.h"
#include "completion/syntaxes/pattern.h"

namespace flashmoon::completion {
namespace {

using TypeNames = std::set<std::string, std::less<>>;

std::string type_name_of(const Json& value) { return value.type_name(); }

/// Collects the types that a schema names, as Json spells them. `visits` ends a cycle of
/// references.
void collect_types(const Json& schema, const Json& root, TypeNames& types, int& visits) {
  if (!schema.is_object() || --visits < 0) return;
  const auto each = [&](const char* keyword, const auto& visit) {
    if (schema.contains(keyword)) std::ranges::for_each(schema[keyword], visit);
  };
  each("type", [&](const Json& type) {
    if (type.is_string()) types.insert(type == "integer" ? "number" : type.get<std::string>());
  });
  each("enum", [&](const Json& value) { types.insert(type_name_of(value)); });
  if (schema.contains("const")) types.insert(type_name_of(schema["const"]));
  for (const char* keyword : {"anyOf", "oneOf", "allOf"}) {
    each(keyword, [&](const Json& part) { collect_types(part, root, types, visits); });
  }
  each("$ref", [&](const Json& reference) {
    try {
      const Json::json_pointer pointer(reference.get<std::string>().erase(0, 1));
      collect_types(root.at(pointer), root, types, visits);
    } catch (const Json::exception&) {
      visits = 0;
    }
  });
}

/// Empty if the schema does not say.
TypeNames types_of(const Json& parameters, std::string_view name) {
  TypeNames types;
  const auto properties = parameters.find("properties");
  if (properties == parameters.end() || !properties->contains(name)) return types;
  int visits = 64;
  collect_types(properties->at(name), parameters, types, visits);
  return types;
}

class XmlArguments final : public ArgumentReader {
 public:
  explicit XmlArguments(const Tool& tool) : tool_(tool) {}

  bool has_ended() const override { return state_ == State::ended || object_.has_ended(); }

  bool step(std::string_view& text, bool is_last, std::string& json) override {
    if (text.empty()) {
      if (is_last) json += std::exchange(value_, {});
      return false;
    }
    switch (state_) {
      case State::start: return start(text, is_last, json);
      case State::object: return object_.step(text, is_last, json);
      case State::between: return begin_parameter(text, is_last, json);
      case State::named:
        if (text[0] == '\n') text.remove_prefix(1);
        state_ = State::value;
        return true;
      default: return read_value(text, is_last, json);
    }
  }

 private:
  enum class State : std::uint8_t { start, object, between, named, value, ended };

  bool start(std::string_view text, bool is_last, std::string& json) {
    const Match brace = match(" {", text, is_last);
    if (brace.is_undecided()) return false;
    state_ = brace ? State::object : State::between;
    if (!brace) json += '{';
    return true;
  }

  bool begin_parameter(std::string_view& text, bool is_last, std::string& json) {
    const Match tag = match(" <parameter=*>", text, is_last);
    if (tag.is_undecided()) return false;
    state_ = tag ? State::named : State::ended;
    if (!tag) {
      json += '}';
      return true;
    }
    types_ = types_of(tool_.parameters, tag.name);
    is_string_ = types_ == TypeNames{"string"};
    json += concat(std::exchange(has_members_, true) ? ", " : "", json_string(tag.name), ": ",
                   is_string_ ? "\"" : "");
    text.remove_prefix(tag.bytes);
    return true;
  }

  /// A closing tag ends the value only if what follows goes on with the call.
  bool read_value(std::string_view& text, bool is_last, std::string& json) {
    constexpr std::string_view kEnd = "</parameter>";
    const std::size_t line_break = text[0] == '\n' ? 1 : 0;
    for (const char* pattern :
         {"</parameter> <parameter=", "</parameter> </function>", "</parameter> </tool_call>"}) {
      const Match end = match(pattern, text.substr(line_break), is_last);
      if (end.is_undecided()) return false;
      if (!end) continue;
      text.remove_prefix(line_break + kEnd.size());
      json += is_string_ ? "\"" : typed(std::exchange(value_, {}));
      state_ = State::between;
      return true;
    }
    is_string_ ? append_escaped(json, text[0]) : value_.push_back(text[0]);
    text.remove_prefix(1);
    return true;
  }

  /// A string, unless it spells a value of another type that is wanted more.
  std::string typed(const std::string& text) const {
    const Json value = value_in(text);
    const bool is_wanted = types_.contains(type_name_of(value)) || !types_.contains("string");
    if (value.is_discarded() || value.is_string() || !is_wanted) return json_string(text);
    return value.is_boolean() || value.is_null() ? text_of(value) : text;
  }

  const Tool& tool_;
  State state_ = State::start;
  JsonArguments object_;
  bool has_members_ = false;
  // Of the current parameter. A string is streamed, and any other value is gathered first.
  TypeNames types_;
  bool is_string_ = false;
  std::string value_;
};

}  // namespace

const ToolSyntax& qwen_xml_syntax() {
  static const ToolSyntax syntax{
      .signature = "<tool_call> <function=@> <parameter=",
      .opening = "<tool_call>",
      .before_name = "\n<function=",
      .after_name = ">\n",
      .closing = "\n</function>\n</tool_call>",
      .separator = "\n",
      .heads = {"<function=@>"},
      .tails = {" </function>", " </tool_call>"},
      .arguments_of = [](const Tool& tool) -> std::unique_ptr<ArgumentReader> {
        return std::make_unique<XmlArguments>(tool);
      },
      .markers = {"<tool_call>", "</tool_call>"}};
  return syntax;
}

}  // namespace flashmoon::completion
