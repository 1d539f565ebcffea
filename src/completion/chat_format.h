// How one model's conversations are spelled.
#pragma once

#include "completion/conversation.h"
#include "completion/tool_syntax.h"
#include "llm/model_state.h"

namespace flashmoon::completion {

/// Immutable, and for any thread.
class ChatFormat {
 public:
  /// Throws if the model has no usable template. The model must outlive it.
  explicit ChatFormat(const llm::Blueprint& model);

  /// Only the template can write a control token: text that spells one stays text.
  std::vector<Token> prompt(const Conversation& conversation, std::int64_t context) const;

  /// Throws a BadRequest if the template has no tools, or their syntax is unknown.
  const ToolSyntax& tool_syntax() const;
  /// The tokens of that syntax that a CallReader must see, though they may be special.
  std::span<const Token> call_markers() const;
  /// The special tokens, and the markers of thoughts and calls.
  std::span<const Token> control_tokens() const;
};

}  // namespace flashmoon::completion
