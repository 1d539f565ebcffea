#include "text/template/chat_template.h"

#include <algorithm>
#include <variant>

#include "core/message.h"
#include "io/diagnosis.h"
#include "io/json.h"
#include "io/utf8.h"
#include "text/template/interpreter.h"

namespace flashmoon::text {
namespace {

using io::Json;
using io::member;
using jinja::Node;
using jinja::Type;
using jinja::Value;

constexpr int64_t kMaxConversationBytes = 8 << 20;

/// A limit that grows with the conversation.
struct Allowance {
  int64_t base;
  int64_t per_message;
  int64_t per_byte;

  int64_t of(int64_t messages, int64_t bytes) const {
    return base + per_message * messages + per_byte * bytes;
  }
};

// Real templates take a few hundred steps for each message, and add some tens of bytes to it.
constexpr Allowance kSteps{200'000, 5'000, 1};
constexpr Allowance kOutputBytes{256 << 10, 1 << 10, 4};
// A step takes up to about 50 bytes of memory.
constexpr int64_t kMaxSteps = 1 << 23;

/// What a value counts for beside its text: a template walks a tool's schema value by value.
constexpr int64_t kBytesPerValue = 16;

/// Null if there is no such template.
const Json& template_named(const char* name, const Json& templates) {
  if (!templates.is_array()) return member(templates, name);
  const auto named = std::find_if(templates.begin(), templates.end(),
                                  [&](const Json& entry) { return member(entry, "name") == name; });
  return named == templates.end() ? member(templates, name) : member(*named, "template");
}

std::string template_in(const Json& config) {
  const Json& templates = member(config, "chat_template");
  require(!templates.is_null(),
          "the model has no chat template, in chat_template.jinja or in tokenizer_config.json");
  const Json& source = templates.is_structured() ? template_named("default", templates) : templates;
  require(!source.is_null(), "tokenizer_config.json has no chat template named 'default'");
  require(source.is_string(), "the chat template in tokenizer_config.json is not a string");
  return source.get<std::string>();
}

std::string template_in_file(const std::string& contents) {
  constexpr const char* kName = "chat_template.jinja";
  io::refuse_lookalike(contents, kName, "a template in UTF-8");
  io::require_utf8(contents, kName);
  // UTF-16 without a byte order mark can be valid UTF-8.
  const std::size_t nul = contents.find('\0');
  require(nul == std::string::npos, kName, " is not text in UTF-8: byte ", nul, " is NUL");
  return contents.substr(contents.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

bool reads(const Node& node, std::string_view variable) {
  return (node.kind == Node::Kind::variable && node.name == variable) ||
         std::ranges::any_of(node.children,
                             [&](const Node& part) { return reads(part, variable); });
}

int64_t bytes_in(const Value& value) {
  int64_t bytes = kBytesPerValue + std::ssize(value.text());
  for (const Value& key : value.keys()) bytes += std::ssize(key.text());
  for (const Value& item : value.items()) bytes += bytes_in(item);
  return bytes;
}

void check_size(int64_t messages, int64_t bytes) {
  require(messages > 0, "a chat template needs at least one message");
  require(bytes <= kMaxConversationBytes, "the conversation has ", bytes,
          " bytes, and the limit is ", kMaxConversationBytes);
  require(messages <= kMaxMessages, "the conversation has ", messages,
          " messages, and the limit is ", kMaxMessages);
}

}  // namespace

struct ChatTemplate::Parsed {
  Node root;
  std::string source;
  jinja::Variables special_tokens{};
  /// A fault in it matters only to those who have tools.
  std::variant<std::monostate, Node, Error> tool_use{};

  /// `turns` and `bytes` set its limits.
  std::string render(const Node& chosen, jinja::Variables variables, int64_t turns, int64_t bytes,
                     const RenderOptions& options) const {
    variables.insert(special_tokens.begin(), special_tokens.end());
    for (const char* name : {"tools", "documents"}) variables.emplace(name, Value::none());
    variables["add_generation_prompt"] = Value::boolean(options.add_generation_prompt);
    if (options.thinking) variables["enable_thinking"] = Value::boolean(*options.thinking);
    const jinja::Budget budget(std::min(kSteps.of(turns, bytes), kMaxSteps));
    std::string prompt = jinja::render(chosen, std::move(variables), budget,
                                       options.now.value_or(std::chrono::system_clock::now()));
    const int64_t limit = kOutputBytes.of(turns, bytes);
    require(std::ssize(prompt) <= limit, "the chat template wrote ", prompt.size(),
            " bytes, and the limit for this conversation is ", limit);
    return prompt;
  }
};

ChatTemplate::ChatTemplate(const std::optional<std::string>& tokenizer_config_json,
                           const std::optional<std::string>& chat_template_jinja) {
  const Json config = tokenizer_config_json
                          ? io::parse_json(*tokenizer_config_json, "tokenizer_config.json")
                          : Json::object();
  require(config.is_object(), "tokenizer_config.json is not a JSON object");
  const std::string source =
      chat_template_jinja ? template_in_file(*chat_template_jinja) : template_in(config);
  require(!source.empty(), "the chat template is empty");

  Parsed parsed{jinja::parse(source), source};
  const Json& tool_use = template_named("tool_use", member(config, "chat_template"));
  if (!chat_template_jinja && tool_use.is_string()) {
    try {
      parsed.tool_use = jinja::parse(tool_use.get<std::string>());
      parsed.source += tool_use.get<std::string>();
    } catch (const Error& error) {
      parsed.tool_use = error;
    }
  }
  for (const auto& entry : config.items()) {
    const Json& token =
        entry.value().is_object() ? member(entry.value(), "content") : entry.value();
    if (entry.key().ends_with("_token") && token.is_string()) {
      parsed.special_tokens[entry.key()] = Value::string(token.get<std::string>());
    }
  }
  parsed_ = std::make_shared<const Parsed>(std::move(parsed));
}

std::string ChatTemplate::render(std::span<const ChatMessage> messages,
                                 const RenderOptions& options) const {
  int64_t bytes = 0;
  for (const auto& [role, content] : messages) bytes += std::ssize(role) + std::ssize(content);
  check_size(std::ssize(messages), bytes);

  const std::vector keys{Value::string("role"), Value::string("content")};
  std::vector<Value> turns;
  for (const auto& [role, content] : messages) {
    turns.push_back(
        Value::container(Type::dict, {Value::string(role), Value::string(content)}, keys));
  }
  return parsed_->render(parsed_->root,
                         {{"messages", Value::container(Type::list, std::move(turns))}},
                         std::ssize(messages), bytes, options);
}

std::string ChatTemplate::render_with(const jinja::Variables& given,
                                      const RenderOptions& options) const {
  const auto count = [&](const char* name) {
    return given.contains(name) ? std::ssize(given.at(name).items()) : 0;
  };
  int64_t bytes = 0;
  for (const auto& [name, value] : given) bytes += bytes_in(value);
  check_size(count("messages"), bytes);

  const Node* root = &parsed_->root;
  if (count("tools") > 0) {
    if (const auto* error = std::get_if<Error>(&parsed_->tool_use)) throw *error;
    if (const auto* own = std::get_if<Node>(&parsed_->tool_use)) root = own;
  }
  return parsed_->render(*root, given, count("messages") + count("tools"), bytes, options);
}

const std::string& ChatTemplate::source() const { return parsed_->source; }

bool ChatTemplate::has_thinking_switch() const { return reads(parsed_->root, "enable_thinking"); }

}  // namespace flashmoon::text
