// Turns a reply's tokens into text as they arrive, and watches for stop strings.
#pragma once

#include "flashmoon/model.h"
#include "llm/thought_markers.h"

namespace flashmoon::llm {

/// A continuation goes on from its prompt's text, and so keeps a first space that a tokenizer would
/// strip. A chat's turn is a text of its own, and also ends at the tokenizer's `eos_token`.
enum class ReplyKind : std::uint8_t { continuation, turn };

class ReplyText {
 public:
  /// `options` must outlive it.
  ReplyText(const Tokenizer& tokenizer, std::span<const Token> prompt,
            const GenerateOptions& options, ReplyKind kind = ReplyKind::continuation);

  /// True if a stop string has ended the text. Text that might begin one is held back.
  bool push(Token token);

  /// Releases what was held back, and returns the whole text.
  std::string finish();

 private:
  std::string text_of(Token token);
  /// Withholds what may yet be the label of a thought.
  std::string without_label(std::string piece);
  void release(std::size_t end);

  const GenerateOptions& options_;
  StreamDecoder decoder_;
  const ThoughtMarkers& markers_;
  std::optional<Token> think_start_;
  std::optional<Token> think_end_;
  bool thinking_ = false;
  /// The text since a thought started, while that may be its label.
  std::optional<std::string> label_;
  bool stopped_ = false;
  std::string text_;
  /// Whether each byte of the text is thinking.
  std::vector<bool> is_thought_;
  std::size_t released_ = 0;
  std::int64_t tokens_ = 0;
};

}  // namespace flashmoon::llm
