// Turns a reply's tokens into text as they arrive, and watches for stop strings.
#pragma once

#include "flashmoon/model.h"
#include "llm/thought_markers.h"

namespace flashmoon::llm {

enum class ReplyKind : std::uint8_t {
  /// It goes on from its prompt's text, and so keeps a first space that a tokenizer would strip.
  continuation,
  /// A text of its own, which also ends at the tokenizer's `eos_token`.
  turn,
  /// A turn whose thoughts are kept apart: they have no tags, and no stop string ends them.
  answer,
};

class ReplyText {
 public:
  /// `options` must outlive it. Special tokens have no text, but for those that are `shown`.
  ReplyText(const Tokenizer& tokenizer, std::span<const Token> prompt,
            const GenerateOptions& options, ReplyKind kind = ReplyKind::continuation,
            std::span<const Token> shown = {});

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
  ReplyKind kind_;
  StreamDecoder decoder_;
  std::map<Token, std::string> shown_;
  const ThoughtMarkers& markers_;
  ThoughtTracker thought_;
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
