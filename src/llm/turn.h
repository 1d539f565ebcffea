// One exchange of a Chat, for a host that runs the reply itself.
#pragma once

#include "flashmoon/chat.h"
#include "llm/thought_markers.h"

namespace flashmoon::llm {

class Turn {
 public:
  /// The chat, which is of this model, and the options must outlive it.
  Turn(Chat& chat, const Model& model, std::string_view text, const GenerateOptions& options);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  /// What to generate from, as a ReplyKind::turn.
  const std::vector<Token>& prompt() const { return prompt_; }
  const GenerateOptions& options() const { return watched_; }

  /// Only this changes the chat's messages.
  Reply finish(Generation generation);

 private:
  /// Gathers the reply's pieces into the message that the template gets back.
  void add(const Piece& piece);
  void end_thought();

  Chat& chat_;
  const ThoughtMarkers& markers_;
  GenerateOptions watched_;
  std::vector<ChatMessage> conversation_;
  std::int64_t dropped_ = 0;
  std::vector<Token> prompt_;
  std::string text_;
  std::string thought_;
};

}  // namespace flashmoon::llm
