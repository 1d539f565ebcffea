// What a chat in a terminal does with a typed line, and says after a reply, on every host.
#pragma once

#include "flashmoon/chat.h"
#include "llm/sampling_choices.h"

namespace flashmoon::llm {

/// What slash commands can change, and what they need to know.
struct ConsoleState {
  std::vector<ChatMessage> messages;
  std::optional<bool> thinking;
  SamplingChoices sampling;
  std::optional<std::int64_t> max_tokens;

  bool can_switch_thinking = false;
  Sampling default_sampling{};
};

struct LineEffect {
  /// For the user, if it is not empty.
  std::string note{};
  /// For the model.
  std::optional<std::string> message{};
  bool quits = false;
};

/// Obeys a slash command, or finds the message. If it throws, `state` is unchanged.
LineEffect interpret(std::string_view line, ConsoleState& state);

/// A line or two on its length, its speed, and why it ended.
std::string summary_of(const Reply& reply);

}  // namespace flashmoon::llm
