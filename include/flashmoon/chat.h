// A conversation, in the model's own chat format.
#pragma once

#include "flashmoon/chat_message.h"
#include "flashmoon/model.h"

namespace flashmoon {

struct Reply : Generation {
  /// Old messages that were removed from the conversation to make room.
  std::int64_t dropped_messages = 0;
};

class Chat {
 public:
  /// Throws if the model has no chat template.
  explicit Chat(const Model& model, const SequenceOptions& options = {});
  /// Chats on one engine may be on different threads, and are answered together.
  explicit Chat(const Engine& engine);

  /// The conversation, which may be edited. A system message goes first.
  std::vector<ChatMessage> messages;
  /// The template's `enable_thinking`. The default is the template's own.
  std::optional<bool> thinking;
  /// If false, a `send` that is cancelled before its first token leaves `messages` unchanged. The
  /// next one then need not read that text.
  bool keep_unanswered = true;

  bool can_switch_thinking() const;
  std::int64_t context() const { return sequence_.context(); }

  /// The tokens that the model would answer if `text` were sent now and nothing were dropped.
  std::vector<Token> prompt_for(std::string_view text) const;

  /// Adds the user's text and the reply, even a cancelled one, to `messages`. If this throws,
  /// `messages` is unchanged.
  ///
  /// The reply is given a quarter of the context, or `max_tokens` if that is less. When that is not
  /// free, the oldest turns are dropped until it is, and another quarter besides.
  Reply send(std::string_view text, const GenerateOptions& options = {});

 private:
  friend struct llm::Access;
  Sequence sequence_;
};

}  // namespace flashmoon
