// How a family of models writes a call of a tool.
#pragma once

#include <memory>
#include <span>

#include "completion/conversation.h"

namespace flashmoon::completion {

/// Receives an answer's parts, in order.
class AnswerListener {
 public:
  virtual ~AnswerListener() = default;

  virtual void on_content(std::string_view text) = 0;
  virtual void on_call(std::string_view name) = 0;
  /// Of the latest call. The pieces join to JSON, unless the answer is cut short.
  virtual void on_arguments(std::string_view json) = 0;
};

/// Parts an answer into content and calls as it arrives. How its text is cut makes no difference.
class CallReader {
 public:
  virtual ~CallReader() = default;

  virtual void push(std::string_view text) = 0;
  /// Hands over what was held back.
  virtual void finish() = 0;
};

/// Turns one call's arguments into JSON, step by step.
class ArgumentReader {
 public:
  virtual ~ArgumentReader() = default;

  /// Takes some bytes off the front of `text`, and adds to `json`. False if it must see more first,
  /// which cannot be so if the text `is_last` and not empty.
  virtual bool step(std::string_view& text, bool is_last, std::string& json) = 0;
  virtual bool has_ended() const = 0;
};

/// Each family's is in syntaxes/, and so is the language of its patterns.
struct ToolSyntax {
  /// The pattern of what only a template of this family writes, if it has tools and a call.
  std::string_view signature;

  // A grammar enforces a call as these, with the name and then JSON between them.
  std::string_view opening;
  std::string_view before_name;
  std::string_view after_name;
  std::string_view closing;
  /// Between two calls.
  std::string_view separator;
  /// A call needs no `opening` where it starts the answer, or follows another.
  bool may_be_bare = false;

  /// The patterns of what may lie between `opening` and the arguments. A last brace is theirs.
  std::vector<std::string_view> heads;
  /// The patterns of what may follow the arguments, in order. Any may be missing.
  std::vector<std::string_view> tails;
  std::unique_ptr<ArgumentReader> (*arguments_of)(const Tool& tool);

  /// What a model may have single tokens for: within a call, and to end its turn after one.
  std::vector<std::string_view> markers;
  std::string_view end_of_turn{};

  /// Both must outlive the reader.
  std::unique_ptr<CallReader> reader(std::span<const Tool> tools, AnswerListener& listener) const;
};

const ToolSyntax& gemma_syntax();
const ToolSyntax& hermes_syntax();
const ToolSyntax& llama_syntax();
const ToolSyntax& qwen_xml_syntax();

}  // namespace flashmoon::completion
