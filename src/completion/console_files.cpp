#include "completion/console_files.h"

#include "completion/saved_conversation.h"
#include "core/message.h"
#include "io/json.h"
#include "io/numbers.h"

namespace flashmoon::completion {
namespace {

/// A file that is dropped on a terminal arrives in quotes, or with its spaces escaped.
std::string path_in(std::string_view command, std::string_view typed, const std::string& home) {
  const bool is_quoted =
      typed.size() > 1 && typed.front() == typed.back() && (typed[0] == '"' || typed[0] == '\'');
  std::string path(is_quoted ? typed.substr(1, typed.size() - 2) : typed);
  for (std::size_t at = 0; !is_quoted && (at = path.find("\\ ", at)) != std::string::npos;) {
    path.erase(at, 1);
  }
  require(!path.empty(), command, " needs the name of a file");
  require(path.find('\0') == std::string::npos, command, ": a file's name cannot hold NUL");
  if (path != "~" && !path.starts_with("~/")) return path;
  require(!home.empty(), command, ": there is no home folder for ~ to stand for");
  return home + path.substr(1);
}

std::string count_of(std::span<const ChatMessage> messages) {
  return concat(messages.size(), messages.size() == 1 ? " message" : " messages");
}

/// What saving would replace. Throws unless that is a list of messages, or nothing.
std::vector<ChatMessage> messages_at(const std::string& path, const ConsoleFiles& files) {
  try {
    const std::string text = files.read(path, io::kMaxJsonBytes).value_or("");
    if (io::trimmed(text).empty()) return {};
    SavedConversation saved = read_saved(text, path, nullptr);
    require(!saved.is_request, path, " is a whole request");
    return std::move(saved.messages);
  } catch (const Error& error) {
    fail("/save replaces only a saved conversation; ", error.what());
  }
}

}  // namespace

std::string save_conversation(std::string_view typed, ConsoleState& state) {
  const std::string path = path_in("/save", typed, state.files.home);
  require(!state.messages.empty(), "there is no message to save");
  const llm::ThoughtMarkers* markers = llm::ThoughtMarkers::starting_with(state.thought_start);
  const std::string text = write_saved(state.messages, markers);
  SavedConversation saved = read_saved(text, "the conversation", markers);
  const std::vector<ChatMessage> replaced = messages_at(path, state.files);
  state.files.replace(path, text);
  state.messages = std::move(saved.messages);
  return concat("Saved ", count_of(state.messages), " to ", path,
                replaced.empty() ? "" : ", in place of its " + count_of(replaced), ".");
}

std::string load_conversation(std::string_view typed, ConsoleState& state) {
  const std::string path = path_in("/load", typed, state.files.home);
  const std::optional<std::string> text = state.files.read(path, io::kMaxJsonBytes);
  if (!text) fail("there is no file ", path);
  SavedConversation saved =
      read_saved(*text, path, llm::ThoughtMarkers::starting_with(state.thought_start));
  require(!saved.messages.empty(), path, " has no messages");
  state.messages = std::move(saved.messages);
  return concat("Loaded ", count_of(state.messages), " from ", path, ".",
                saved.is_request ? " The request's other fields are not used." : "",
                saved.lacks_thoughts ? " This model does not think, so thoughts are left out." : "",
                state.messages.back().role == "user" ? " /retry answers the last." : "");
}

}  // namespace flashmoon::completion
