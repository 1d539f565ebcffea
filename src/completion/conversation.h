// What a chat request gives the model's template.
#pragma once

#include "completion/field.h"

namespace flashmoon::completion {

struct Tool {
  std::string name;
  /// A JSON schema of an object.
  Json parameters;
  /// Its arguments must follow the schema even where the model chooses whether to call.
  bool is_strict = false;
};

/// The calls that a reply may make.
struct ToolUse {
  /// None with a `tool_choice` of "none", and one if that names it.
  std::vector<Tool> callable{};
  bool is_required = false;
  bool allows_several = true;
};

struct Conversation {
  /// From read_messages.
  Json messages;
  /// As the request has them. Null if none may be called.
  Json tools;
  /// The template's other variables.
  Json variables;
  ToolUse tool_use;
};

/// From `messages`, `tools`, `tool_choice`, `parallel_tool_calls`, `chat_template_kwargs` and
/// `reasoning_effort`.
Conversation read_conversation(const Field& request);

}  // namespace flashmoon::completion
