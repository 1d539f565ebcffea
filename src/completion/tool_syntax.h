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

class ToolSyntax {
 public:
  virtual ~ToolSyntax() = default;

  /// Both must outlive the reader.
  virtual std::unique_ptr<CallReader> reader(std::span<const Tool> tools,
                                             AnswerListener& listener) const = 0;
};

}  // namespace flashmoon::completion
