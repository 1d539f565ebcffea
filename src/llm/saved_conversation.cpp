#include "llm/saved_conversation.h"

#include "core/message.h"
#include "io/json.h"

namespace flashmoon::llm {
namespace {

using io::Json;
using io::member;

std::string json_string(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// A message may be longer than `io::parse_json` lets a string be.
Json parse_conversation(std::string_view text, std::string_view source) {
  io::check_json_limits(text, source, io::kMaxJsonBytes, io::kMaxJsonValues, io::kMaxJsonBytes);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    io::refuse_json(error, source);
  }
}

/// One message of a file. `place` starts each refusal.
struct SavedMessage {
  const Json& fields;
  std::string place;

  std::string role() const {
    const Json& role = member(fields, "role");
    require(role != "tool" && role != "function", place,
            " is a tool's result, which the chat cannot hold");
    require(role == "system" || role == "developer" || role == "user" || role == "assistant", place,
            ".role is ", shown(role), ", but must be system, developer, user or assistant");
    for (const char* name : {"tool_calls", "function_call", "audio"}) {
      require(member(fields, name).empty(), place, " has ", name, ", which the chat cannot hold");
    }
    return role == "developer" ? "system" : role.get<std::string>();
  }

  std::string content() const {
    const Json& content = member(fields, "content");
    if (content.is_null() && member(fields, "role") == "assistant") {
      return optional_text("refusal").value_or("");
    }
    if (!content.is_array()) return text(content, ".content");
    std::string joined;
    for (std::size_t index = 0; index < content.size(); ++index) {
      const std::string part = concat(".content[", index, "]");
      const Json& type = member(content[index], "type");
      require(type == "text" || type == "refusal", place, part, ".type is ", shown(type),
              ", but the chat can hold only text");
      const auto key = type.get<std::string>();
      joined += (index > 0 ? "\n" : "") + text(member(content[index], key), concat(part, '.', key));
    }
    return joined;
  }

  std::optional<std::string> thought() const {
    if (member(fields, "role") != "assistant") return std::nullopt;
    const std::optional<std::string> thought = optional_text("reasoning_content");
    return thought ? thought : optional_text("reasoning");
  }

  std::optional<std::string> optional_text(const char* name) const {
    if (member(fields, name).is_null()) return std::nullopt;
    return text(member(fields, name), concat('.', name));
  }

  std::string text(const Json& value, std::string_view path) const {
    require(value.is_string(), place, path, " is ", shown(value), ", but must be a string");
    return value.get<std::string>();
  }

  static std::string shown(const Json& value) {
    return value.is_null() ? "missing" : io::excerpt_of(value);
  }
};

}  // namespace

std::string write_conversation(std::span<const ChatMessage> messages,
                               const ThoughtMarkers* markers) {
  std::string text;
  for (const auto& [role, content] : messages) {
    const PartedReply reply = role == "assistant" && markers != nullptr
                                  ? markers->part(content)
                                  : PartedReply{std::nullopt, content};
    text += concat(text.empty() ? "" : ",", "\n  {\n    \"role\": ", json_string(role));
    if (reply.thought) text += ",\n    \"reasoning_content\": " + json_string(*reply.thought);
    text += concat(",\n    \"content\": ", json_string(reply.answer), "\n  }");
  }
  return concat('[', text, "\n]\n");
}

SavedConversation read_conversation(std::string_view text, std::string_view source,
                                    const ThoughtMarkers* markers) {
  const Json file = parse_conversation(text, source);
  SavedConversation saved{.is_request = file.is_object()};
  const Json& list = saved.is_request ? member(file, "messages") : file;
  require(list.is_array(), source, " is neither a list of messages nor a request with `messages`");
  for (const Json& fields : list) {
    const SavedMessage message{fields, concat(source, ": messages[", saved.messages.size(), "]")};
    ChatMessage read{message.role(), message.content()};
    const std::optional<std::string> thought = message.thought();
    if (thought && markers != nullptr) read.content = markers->join(*thought, read.content);
    saved.lacks_thoughts |= markers == nullptr && !thought.value_or("").empty();
    saved.messages.push_back(std::move(read));
  }
  return saved;
}

}  // namespace flashmoon::llm
