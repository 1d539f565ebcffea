// A conversation in a file: OpenAI's list of messages, with thoughts as `reasoning_content`.
#pragma once

#include <vector>

#include "flashmoon/chat_message.h"
#include "llm/thought_markers.h"

namespace flashmoon::completion {

struct SavedConversation {
  /// As a Chat holds them: a thought is part of its reply, between the model's markers.
  std::vector<ChatMessage> messages{};
  /// The file is a whole request, whose other fields were not read.
  bool is_request = false;
  /// It has thoughts, but the model has no markers for them.
  bool lacks_thoughts = false;
};

/// `markers` are the model's, or null if it has none.
std::string write_saved(std::span<const ChatMessage> messages, const llm::ThoughtMarkers* markers);

/// Throws an Error that starts with `source`, and names what a Chat cannot hold.
SavedConversation read_saved(std::string_view text, std::string_view source,
                             const llm::ThoughtMarkers* markers);

}  // namespace flashmoon::completion
