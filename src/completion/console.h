// What a chat in a terminal does with a typed line, and says after a reply, on every host.
#pragma once

#include "flashmoon/chat.h"
#include "llm/sampling_choices.h"

namespace flashmoon::completion {

/// The files of /save and /load. Paths are in UTF-8, and a failure is an Error that names its path.
struct ConsoleFiles {
  /// Nothing if there is no such file. One that is not regular, or has more than `most` bytes, is
  /// a failure.
  std::function<std::optional<std::string>(const std::string& path, std::int64_t most)> read{};
  /// Atomically.
  std::function<void(const std::string& path, const std::string& text)> replace{};
  /// What ~ stands for, if that is known.
  std::string home{};
};

/// What slash commands can change, and what they need to know.
struct ConsoleState {
  std::vector<ChatMessage> messages;
  std::optional<bool> thinking;
  llm::SamplingChoices sampling;
  std::optional<std::int64_t> max_tokens;

  bool can_switch_thinking = false;
  Sampling default_sampling{};
  /// `ThoughtMarkers::start_in` of the model's tokenizer.
  std::string thought_start{};
  ConsoleFiles files{};
};

struct LineEffect {
  /// For the user, if it is not empty.
  std::string note{};
  /// For the model.
  std::optional<std::string> message{};
  bool quits = false;
  /// The message is a retry, for which the last exchange has been taken back. If its reply fails or
  /// is stopped, the host puts back the messages that it had before the line.
  bool is_retry = false;
};

/// Obeys a slash command, or finds the message. If it throws, `state` is unchanged.
LineEffect interpret(std::string_view line, ConsoleState& state);

/// A line or two on its length, its speed, and why it ended.
std::string summary_of(const Reply& reply, bool is_retry = false);

}  // namespace flashmoon::completion
