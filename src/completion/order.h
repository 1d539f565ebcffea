// A request, once it has been read and checked.
#pragma once

#include "completion/choice.h"
#include "completion/settings.h"

namespace flashmoon::completion {

struct Order {
  struct Prompt {
    std::vector<Token> tokens;
    /// Its text, if the replies are to start with that.
    std::string echo{};
  };

  Endpoint endpoint;
  Settings settings;
  std::vector<Prompt> prompts{};
  /// The rest is a chat's. Each choice gets a copy of the constraint.
  llm::Constraint constraint{};
  const ToolSyntax* syntax = nullptr;
  std::vector<Tool> tools{};
  std::span<const Token> call_markers{};
  std::span<const Token> end_tokens{};
};

}  // namespace flashmoon::completion
