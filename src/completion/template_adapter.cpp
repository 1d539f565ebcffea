#include "completion/template_adapter.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <set>
#include <utility>

#include "completion/syntaxes/pattern.h"
#include "text/template/formats.h"

namespace flashmoon::completion {
namespace {

using text::jinja::Type;
using text::jinja::Value;

/// With a number after it, a word that no template writes by itself.
constexpr std::string_view kProbe = "qzprobe";

Value template_value(const Json& json) {
  if (json.is_null()) return Value::none();
  if (json.is_boolean()) return Value::boolean(json.get<bool>());
  if (json.is_string()) return Value::string(json.get<std::string>());
  if (json.is_number_float() ||
      (json.is_number_unsigned() && json.get<std::uint64_t>() > INT64_MAX))
    return Value::real(json.get<double>());
  if (json.is_number()) return Value(Type::integer, json.get<std::int64_t>());
  std::vector<Value> items, keys;
  for (auto item = json.begin(); item != json.end(); ++item) {
    if (json.is_object()) keys.push_back(Value::string(item.key()));
    items.push_back(template_value(*item));
  }
  return Value::container(json.is_object() ? Type::dict : Type::list, std::move(items),
                          std::move(keys));
}

Json message_of(const char* role, std::string_view content) {
  return {{"role", role}, {"content", content}};
}

Json probe_tools() {
  return parse(R"([{"type": "function", "function": {"name": "qzprobe0", "description": "A tool",
      "parameters": {"type": "object", "required": ["key"],
                     "properties": {"key": {"type": "string", "description": "A key"}}}}}])",
               "the probe");
}

/// A question, a reply with calls whose arguments are probes 1 and up, and their results.
Json probe_round_trip(std::string_view content, int calls) {
  Json messages = Json::array({message_of("user", "Hi"), message_of("assistant", content)});
  for (int call = 1; call <= calls; ++call) {
    const std::string id = concat("callcall", call);  // Mistral's must have nine characters.
    const Json function{{"name", "qzprobe0"}, {"arguments", {{"key", concat(kProbe, call)}}}};
    messages[1]["tool_calls"].push_back({{"id", id}, {"type", "function"}, {"function", function}});
    messages.emplace_back(message_of("tool", "Done"))["tool_call_id"] = id;
  }
  return messages;
}

bool has_probe(std::string_view text, int number) {
  return text.find(concat(kProbe, number)) != std::string_view::npos;
}

const ToolSyntax* syntax_in(std::string_view text) {
  for (const ToolSyntax* syntax :
       {&gemma_syntax(), &qwen_xml_syntax(), &hermes_syntax(), &llama_syntax()}) {
    for (std::size_t at = 0; at < text.size(); ++at) {
      if (match(syntax->signature, text.substr(at), true)) return syntax;
    }
  }
  return nullptr;
}

[[noreturn]] void refuse_message(std::size_t index, std::string_view what) {
  const std::string path = concat("messages[", index, "]");
  throw BadRequest(concat(path, ": the model's chat template has no place for ", what), path,
                   "unsupported_value");
}

std::string& content_of(Json& message) { return message["content"].get_ref<std::string&>(); }

void join_system_messages(Json::array_t& messages) {
  const auto rest =
      std::ranges::find_if(messages, [](const Json& each) { return each["role"] != "system"; });
  if (rest == messages.begin()) return;
  for (Json& next : std::span(messages.begin() + 1, rest)) {
    content_of(messages[0]) += concat("\n\n", content_of(next));
  }
  messages.erase(messages.begin() + 1, rest);
}

void write_calls_as_content(Json& message, const ToolSyntax& syntax) {
  const text::jinja::JsonStyle style{false, Value::none(), Value::none(), false};
  text::jinja::Budget unlimited(INT64_MAX);
  for (const Json& call : message["tool_calls"]) {
    std::string& content = content_of(message);
    content += concat(content.empty() ? "" : syntax.separator, syntax.opening, syntax.before_name,
                      call["function"]["name"].get<std::string>(), syntax.after_name,
                      to_json(template_value(call["function"]["arguments"]), style, unlimited),
                      syntax.closing);
  }
  message.erase("tool_calls");
}

/// Gives each call a message of its own, with its result after it. `rest` follows the message, and
/// the results that are moved from there become null.
void take_turns(Json message, std::span<Json> rest, Json::array_t& out) {
  std::multimap<std::string, Json*> results;
  for (Json& next : rest) {
    if (!next.contains("tool_call_id")) break;
    results.emplace(next["tool_call_id"].get<std::string>(), &next);
  }
  for (Json& call : std::exchange(message["tool_calls"], {})) {
    const auto result = results.extract(call["id"].get<std::string>());
    message["tool_calls"].push_back(std::move(call));
    out.push_back(std::exchange(message, message_of("assistant", "")));
    if (result) out.push_back(std::exchange(*result.mapped(), {}));
  }
}

}  // namespace

TemplateAdapter::TemplateAdapter(text::ChatTemplate chat_template)
    : template_(std::move(chat_template)), habits_{habits_with({}), habits_with(probe_tools())} {
  const std::string offer = probe(Json::array({message_of("user", "Hi")}), probe_tools());
  shows_tools_ = has_probe(offer, 0);
  if (shows_tools_) syntax_ = syntax_in(probe(probe_round_trip("", 1), probe_tools()));
}

TemplateAdapter::Habits TemplateAdapter::habits_with(const Json& tools) const {
  const std::string systems =
      probe(Json::array({message_of("system", "qzprobe1"), message_of("system", "qzprobe2"),
                         message_of("user", "Hi")}),
            tools);
  return {.second_system_message = has_probe(systems, 1) && has_probe(systems, 2),
          .calls = has_probe(probe(probe_round_trip("", 1), tools), 1),
          .several_calls = has_probe(probe(probe_round_trip("", 2), tools), 2),
          .content_beside_calls = has_probe(probe(probe_round_trip("qzprobe2", 1), tools), 2)};
}

std::string TemplateAdapter::probe(const Json& messages, const Json& tools) const {
  try {
    return render_as_is(messages, tools, Json::object());
  } catch (const Error&) {
    return {};
  }
}

std::string TemplateAdapter::render_as_is(const Json& messages, const Json& tools,
                                          const Json& variables) const {
  text::jinja::Variables given{{"messages", template_value(messages)},
                               {"tools", template_value(tools)}};
  for (const auto& [name, value] : variables.get_ref<const Json::object_t&>()) {
    given.emplace(name, template_value(value));
  }
  return template_.render_with(given);
}

Json TemplateAdapter::adapted(Json messages, const Habits& habits) const {
  auto& given = messages.get_ref<Json::array_t&>();
  for (std::size_t index = 0; index < given.size() && !habits.calls; ++index) {
    if (!given[index].contains("tool_calls")) continue;
    if (syntax_ == nullptr) refuse_message(index, "calls of tools");
    write_calls_as_content(given[index], *syntax_);
  }
  if (!habits.second_system_message) join_system_messages(given);
  Json::array_t out;
  for (std::size_t index = 0; index < given.size(); ++index) {
    Json& message = given[index];
    const bool has_calls = message.contains("tool_calls");
    if (has_calls && !habits.content_beside_calls && !content_of(message).empty()) {
      out.push_back(message_of("assistant", std::exchange(content_of(message), {})));
    }
    if (has_calls && !habits.several_calls) {
      take_turns(std::move(message), std::span(given).subspan(index + 1), out);
    } else if (!message.is_null()) {
      out.push_back(std::move(message));
    }
  }
  return out;
}

/// Renders the conversation with a probe as each message's content, and looks for them all.
void TemplateAdapter::check_nothing_is_lost(Json messages, const Json& tools,
                                            const Json& variables) const {
  std::set<std::size_t> missing;
  for (std::size_t index = 0; index < messages.size(); ++index) {
    if (content_of(messages[index]).empty()) continue;
    content_of(messages[index]) = concat(kProbe, index, 'x');
    missing.insert(index);
  }
  const std::string text = render_as_is(adapted(messages, habits_for(tools)), tools, variables);
  for (std::size_t at = 0; (at = text.find(kProbe, at)) != std::string::npos;) {
    at += kProbe.size();
    std::size_t index = SIZE_MAX;
    std::from_chars(text.data() + at, text.data() + text.size(), index);
    missing.erase(index);
  }
  if (missing.empty()) return;
  const std::string role = messages[*missing.begin()]["role"];
  refuse_message(*missing.begin(), concat("a message of the role \"", role, "\" here"));
}

std::string TemplateAdapter::render(const Json& messages, const Json& tools,
                                    const Json& variables) const {
  std::string text = render_as_is(adapted(messages, habits_for(tools)), tools, variables);
  check_nothing_is_lost(messages, tools, variables);
  return text;
}

}  // namespace flashmoon::completion
