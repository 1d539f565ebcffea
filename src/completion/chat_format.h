// How one model's conversations are spelled.
#pragma once

#include "completion/control_tokens.h"
#include "completion/template_adapter.h"
#include "llm/model_state.h"

namespace flashmoon::completion {

/// Immutable, and for any thread.
class ChatFormat {
 public:
  /// Throws if the model has no usable template.
  explicit ChatFormat(const llm::Blueprint& model);

  /// Only the template can write a control token: text that spells one stays text.
  std::vector<Token> prompt(const Conversation& conversation, std::int64_t context) const;

  /// Throws a BadRequest if the template has no tools, or their syntax is unknown.
  const ToolSyntax& tool_syntax() const;
  /// The tokens of that syntax that a CallReader must see, though they may be special.
  std::span<const Token> call_markers() const { return call_markers_; }
  /// The special tokens, and the markers of thoughts, calls and turns.
  std::span<const Token> control_tokens() const { return control_.ids(); }
  /// All that end a reply: some families have one of their own after a call.
  std::span<const Token> end_tokens() const { return end_tokens_; }
  /// Whether the template knows of thoughts.
  bool can_think() const { return can_think_; }

 private:
  Tokenizer tokenizer_;
  TemplateAdapter template_;
  ControlTokens control_;
  std::vector<Token> call_markers_;
  std::vector<Token> end_tokens_;
  bool can_think_;
};

/// Refuses a text that is past the limit of llm/prompt.h.
void check_prompt_size(const Field& source, std::int64_t bytes, std::int64_t context);

}  // namespace flashmoon::completion
