#include "completion/console.h"

#include <algorithm>
#include <cmath>

#include "completion/console_files.h"
#include "core/message.h"
#include "io/diagnosis.h"
#include "io/numbers.h"

namespace flashmoon::completion {
namespace {

constexpr const char* kHelp = R"(/max N          the longest reply, in tokens; 0 for no limit
/temp F         the temperature
/topk K         keep the K likeliest tokens; 0 keeps all
/topp F         keep tokens up to probability F
/minp F         keep tokens at least F times as likely as the likeliest
/greedy         always take the likeliest token
/think on|off   thinking, for models that have it
/system [TEXT]  set the system message, or remove it
/undo           take back the last message and its reply
/retry          answer the last message again
/save FILE      write the conversation, as OpenAI's list of messages
/load FILE      go on with a saved conversation
/reset, /clear  forget the conversation
/help           this list
/quit, /exit    leave, as Ctrl-D does
Ctrl-C stops a reply. End a line with \ to go on. Begin with // to send a leading /.)";

bool is_system(const ChatMessage& message) { return message.role == "system"; }

/// A larger one means the same as the largest int.
int count_in(std::string_view command, std::string_view value) {
  const std::int64_t count = io::whole_number(command, value);
  require(count >= 0, command, " is ", count, ", but must not be negative");
  return static_cast<int>(std::min<std::int64_t>(count, INT32_MAX));
}

std::string set_sampling(std::string_view command, std::string_view value, ConsoleState& state) {
  llm::SamplingChoices changed = state.sampling;
  if (command == "/greedy") {
    changed.temperature = 0;
  } else if (command == "/temp") {
    changed.temperature = io::real_number(command, value);
  } else if (command == "/topk") {
    changed.top_k = count_in(command, value);
  } else if (command == "/topp") {
    changed.top_p = io::real_number(command, value);
  } else {
    require(command == "/minp", "there is no command ", command, "; try /help");
    changed.min_p = io::real_number(command, value);
  }
  const Sampling now = changed.over(state.default_sampling);
  state.sampling = changed;
  if (now.temperature == 0) return "Greedy; /temp turns sampling on.";
  return concat("Temperature ", now.temperature, ", top-k ", now.top_k, ", top-p ", now.top_p,
                now.min_p > 0 ? concat(", min-p ", now.min_p) : "");
}

/// Removes the user's last message and the replies after it, and returns its text.
std::string take_back(std::string_view command, std::string_view value,
                      std::vector<ChatMessage>& messages) {
  require(value.empty(), command, " takes nothing after it");
  const auto last =
      std::ranges::find(messages.rbegin(), messages.rend(), "user", &ChatMessage::role);
  require(last != messages.rend(), "there is no message to ", command.substr(1));
  std::string text = std::move(last->content);
  messages.erase(std::remove_if(std::prev(last.base()), messages.end(), std::not_fn(is_system)),
                 messages.end());
  return text;
}

LineEffect retry(std::string_view value, ConsoleState& state) {
  const bool is_greedy = state.sampling.over(state.default_sampling).temperature == 0;
  std::string message = take_back("/retry", value, state.messages);
  if (state.sampling.seed) ++*state.sampling.seed;
  return {.note = is_greedy ? "Greedy, so expect the same reply; /temp turns sampling on." : "",
          .message = std::move(message),
          .is_retry = true};
}

/// Returns the note.
std::string obey(std::string_view command, std::string_view value, ConsoleState& state) {
  if (command == "/help") return kHelp;
  if (command == "/save") return save_conversation(value, state);
  if (command == "/load") return load_conversation(value, state);
  if (command == "/undo") {
    return "Taken back: " + io::excerpt(take_back(command, value, state.messages), 60);
  }
  if (command == "/reset" || command == "/clear") {
    std::erase_if(state.messages, std::not_fn(is_system));
    return "The conversation is forgotten.";
  }
  if (command == "/max") {
    const int limit = count_in(command, value);
    state.max_tokens = limit > 0 ? limit : INT32_MAX;
  } else if (command == "/think") {
    require(value == "on" || value == "off", "/think takes on or off, not '", value, "'");
    require(state.can_switch_thinking, "this model's template has no switch for thinking");
    state.thinking = value == "on";
  } else if (command == "/system") {
    std::erase_if(state.messages, is_system);
    if (!value.empty())
      state.messages.insert(state.messages.begin(), {"system", std::string(value)});
  } else {
    return set_sampling(command, value, state);
  }
  return "";
}

std::string rate(std::int64_t tokens, double seconds) {
  if (tokens <= 0 || seconds <= 0) return "";
  return concat(" at ", std::round(10 * static_cast<double>(tokens) / seconds) / 10, " tokens/s");
}

}  // namespace

LineEffect interpret(std::string_view line, ConsoleState& state) {
  const std::string_view bare = io::trimmed(line);
  if (bare.empty()) return {};
  if (bare == "/quit" || bare == "/exit") return {.quits = true};
  // Pasted code may well begin with a slash, but a command is one line.
  const bool has_slash = line.starts_with('/') && line.find('\n') == std::string_view::npos;
  if (line.starts_with("/system") || (has_slash && !line.starts_with("//"))) {
    const std::string_view command = bare.substr(0, bare.find_first_of(" \t\r\n"));
    const std::string_view value = io::trimmed(bare.substr(command.size()));
    return command == "/retry" ? retry(value, state) : LineEffect{obey(command, value, state)};
  }
  return {.message = std::string(line.substr(has_slash ? 1 : 0))};
}

std::string summary_of(const Reply& reply, bool is_retry) {
  if (is_retry && reply.finish_reason == FinishReason::cancelled) {
    return "[the conversation is as it was before /retry; stopped]";
  }
  if (reply.ids.empty()) return "[no reply, so the message is forgotten; stopped]";
  constexpr std::array kEndings{"", "; cut short by the token limit (/max)",
                                "; cut short because the context is full", "; stopped"};
  const std::int64_t dropped = reply.dropped_messages;
  const std::int64_t fresh = reply.prompt_tokens - reply.reused_tokens;
  return concat(
      dropped > 0
          ? concat("The context is full, so the oldest ", dropped, " messages were dropped.\n")
          : "",
      "[", reply.ids.size(), " tokens", rate(std::ssize(reply.ids) - 1, reply.decode_seconds), "; ",
      fresh, " read", rate(fresh, reply.prefill_seconds),
      kEndings[static_cast<int>(reply.finish_reason)], "]");
}

}  // namespace flashmoon::completion
