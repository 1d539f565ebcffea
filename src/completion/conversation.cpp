#include "completion/conversation.h"

#include <algorithm>

#include "completion/messages.h"
#include "completion/syntaxes/pattern.h"

namespace flashmoon::completion {
namespace {

constexpr std::size_t kMaxTools = 128;
constexpr std::size_t kMaxVariables = 128;

/// Templates print a tool's `parameters`, but only this schema of them is enforced.
Json read_parameters(const Field& parameters) {
  if (!parameters) return {{"type", "object"}, {"additionalProperties", false}};
  if (parameters["type"]) parameters["type"].one_of({"object"});
  Json schema = parameters.json();
  schema["type"] = "object";
  return schema;
}

Tool read_tool(const Field& tool) {
  if (tool["type"].json() == "custom") tool.lacks_support_for("a custom tool");
  tool["type"].one_of({"function"});
  const Field function = tool["function"];
  const std::string& name = function["name"].text();
  if (name.empty() || name.size() > kMaxNameBytes || !std::ranges::all_of(name, is_name_letter)) {
    function["name"].must_be(concat("1 to ", kMaxNameBytes, " of a-z, A-Z, 0-9, '_', '-' and '.'"));
  }
  if (function["description"]) function["description"].text();
  return {name, read_parameters(function["parameters"]), function["strict"].flag().value_or(false)};
}

std::vector<Tool> read_tools(const Field& tools) {
  std::vector<Tool> read;
  for (const Field& each : tools.items(kMaxTools)) {
    Tool tool = read_tool(each);
    if (std::ranges::count(read, tool.name, &Tool::name) > 0) {
      each["function"]["name"].refuse("an earlier tool has this name", "invalid_value");
    }
    read.push_back(std::move(tool));
  }
  return read;
}

ToolUse read_tool_use(const Field& request) {
  ToolUse use{.callable = read_tools(request["tools"]),
              .allows_several = request["parallel_tool_calls"].flag().value_or(true)};
  const Field choice = request["tool_choice"];
  if (choice.json().is_object()) {
    if (choice["type"].text() != "function") {
      choice["type"].lacks_support_for("a choice of anything but one function");
    }
    const Field name = choice["function"]["name"];
    const auto named = std::ranges::find(use.callable, name.text(), &Tool::name);
    if (named == use.callable.end()) name.must_be("the name of one of `tools`");
    return {.callable = {std::move(*named)}, .is_required = true, .allows_several = false};
  }
  const std::string mode = choice ? choice.one_of({"none", "auto", "required"}) : "auto";
  if (mode == "none") return {};
  use.is_required = mode == "required";
  if (use.is_required && use.callable.empty()) {
    choice.refuse("a call is required, but there are no `tools`", "invalid_value");
  }
  return use;
}

Json read_variables(const Field& request) {
  const Field given = request["chat_template_kwargs"];
  if (given && given.object().size() > kMaxVariables) {
    given.refuse(
        concat("it has ", given.json().size(), " members, but the limit is ", kMaxVariables));
  }
  Json variables = given ? given.json() : Json::object();
  for (const char* name : {"messages", "tools", "add_generation_prompt"}) {
    if (variables.contains(name)) given[name].refuse("it cannot be set here", "invalid_value");
  }
  // A template would take the string "false" for true.
  if (!given["enable_thinking"].flag()) variables.erase("enable_thinking");
  if (const Field effort = request["reasoning_effort"]) {
    effort.one_of({"none", "minimal", "low", "medium", "high", "xhigh", "max"});
    variables.emplace("enable_thinking", effort.text() != "none");
    variables.emplace("reasoning_effort", effort.text());
  }
  return variables;
}

void check_ending(const Field& request, const Json& messages) {
  if (messages.empty()) request["messages"].must_be("an array of at least one message");
  if (messages.back().contains("tool_calls")) {
    request["messages"].items().back()["tool_calls"].refuse(
        "a message of the role \"tool\" must follow, with each call's result", "invalid_value");
  }
  for (const auto& [name, usual] :
       {std::pair("continue_final_message", false), std::pair("add_generation_prompt", true)}) {
    if (request[name].flag() == !usual) request[name].lacks_support_for("continuing a message");
  }
}

}  // namespace

Conversation read_conversation(const Field& request) {
  Json messages = read_messages(request["messages"]);
  check_ending(request, messages);
  ToolUse use = read_tool_use(request);
  Json tools = use.callable.empty() ? Json() : request["tools"].json();
  return {std::move(messages), std::move(tools), read_variables(request), std::move(use)};
}

}  // namespace flashmoon::completion
