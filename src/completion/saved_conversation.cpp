#include "completion/saved_conversation.h"

#include "completion/messages.h"

namespace flashmoon::completion {
namespace {

/// `checked` is what `read_messages` has made of `given`.
void add_saved_message(const Field& given, const Json& checked, const llm::ThoughtMarkers* markers,
                       SavedConversation& saved) {
  if (checked["role"] == "tool") given.refuse("the chat cannot hold a tool's result");
  if (checked.contains("tool_calls")) given.refuse("the chat cannot hold tool calls");
  ChatMessage message{checked["role"].get<std::string>(), checked["content"].get<std::string>()};
  const std::string thought = checked.value("reasoning_content", "");
  // An empty thought is part of the next prompt too.
  const bool has_thought =
      message.role == "assistant" && (!thought.empty() || given["reasoning_content"]);
  const Json& content = given["content"].json();
  if (has_thought && markers != nullptr) {
    message.content = markers->join(thought, message.content);
  } else if (has_thought && content.is_string() && content != message.content) {
    // To this model, tags are only text.
    message.content = content.get<std::string>();
  } else {
    saved.lacks_thoughts |= !thought.empty();
  }
  saved.messages.push_back(std::move(message));
}

}  // namespace

std::string write_saved(std::span<const ChatMessage> messages, const llm::ThoughtMarkers* markers) {
  Json list = Json::array();
  for (const auto& [role, content] : messages) {
    const llm::PartedReply reply = role == "assistant" && markers != nullptr
                                       ? markers->part(content)
                                       : llm::PartedReply{std::nullopt, content};
    Json& fields = list.emplace_back(Json{{"role", role}});
    if (reply.thought) fields["reasoning_content"] = *reply.thought;
    fields["content"] = reply.answer;
  }
  return list.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

SavedConversation read_saved(std::string_view text, std::string_view source,
                             const llm::ThoughtMarkers* markers) {
  const Json file = parse(text, source);
  SavedConversation saved{.is_request = file.is_object()};
  const Field list = saved.is_request ? Field(file)["messages"] : Field(file, "messages");
  require(list.json().is_array(), source,
          " is neither a list of messages nor a request with `messages`");
  try {
    const Json checked = read_messages(list);
    for (const Field& given : list.items()) {
      add_saved_message(given, checked[saved.messages.size()], markers, saved);
    }
  } catch (const BadRequest& error) {
    fail(source, ": ", error.what());
  }
  return saved;
}

}  // namespace flashmoon::completion
