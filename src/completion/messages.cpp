#include "completion/messages.h"

#include <algorithm>
#include <utility>

#include "io/json.h"
#include "llm/thought_markers.h"
#include "text/template/chat_template.h"

namespace flashmoon::completion {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";

std::string_view after_blanks(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kBlanks), text.size()));
}

std::string_view optional_text(const Field& field) {
  return field ? field.text() : std::string_view();
}

std::string_view text_of_part(const Field& part) {
  const std::string& type = part["type"].text();
  if (type == "text" || type == "refusal") return part[type].text();
  if (type == "image_url") part.lacks_support_for("an image");
  if (type == "input_audio") part.lacks_support_for("audio");
  if (type == "file") part.lacks_support_for("a file");
  part["type"].must_be("\"text\"");
}

/// Each part starts a line.
std::string read_content(const Field& content) {
  if (content.json().is_string()) return content.text();
  if (!content.json().is_array()) content.must_be("a string or an array of parts");
  std::string text;
  for (const char* gap = ""; const Field& part : content.items()) {
    text.append(std::exchange(gap, "\n")).append(text_of_part(part));
  }
  return text;
}

std::int64_t count_values(const Json& value) {
  std::int64_t count = 1;
  if (!value.is_structured()) return count;
  for (const Json& item : value) count += count_values(item);
  return count;
}

class MessageReader {
 public:
  Json read(const Field& message) {
    message.object();
    if (message["role"].json() == "function") {
      message["role"].lacks_support_for("\"function\", the older form of \"tool\",");
    }
    const std::string& role =
        message["role"].one_of({"system", "developer", "user", "assistant", "tool"});
    refuse_unsupported(message, role);
    Json read{{"role", role == "developer" ? "system" : role}};
    if (role == "assistant") {
      read_reply(message, read);
    } else {
      const bool is_null = message.json().contains("content") && !message["content"];
      read["content"] = is_null ? "" : read_content(message["content"]);
    }
    if (!optional_text(message["name"]).empty()) read["name"] = message["name"].text();
    if (role == "tool") read["tool_call_id"] = message["tool_call_id"].text();
    return read;
  }

 private:
  static void refuse_unsupported(const Field& message, std::string_view role) {
    const auto refuse = [&](const char* name, const char* what) {
      const Json& value = message[name].json();
      if (!value.empty() && !(value.is_boolean() && !value)) message[name].lacks_support_for(what);
    };
    refuse("audio", "audio");
    refuse("images", "an image");
    refuse("function_call", "this older form of `tool_calls`");
    refuse("prefix", "continuing a message");
    if (role != "assistant") refuse("tool_calls", "a call by anyone but the assistant");
  }

  void read_reply(const Field& message, Json& read) {
    std::string content = message["content"] ? read_content(message["content"]) : "";
    content += optional_text(message["refusal"]);
    std::string thought(optional_text(message["reasoning_content"]));
    if (thought.empty()) thought = optional_text(message["reasoning"]);
    if (thought.empty()) thought = take_thought(content);
    read["content"] = std::move(content);
    if (!thought.empty()) read["reasoning_content"] = std::move(thought);
    for (const Field& call : message["tool_calls"].items(kMaxCalls)) {
      read["tool_calls"].push_back(read_call(call));
    }
  }

  /// Cuts a leading <think>...</think> off the content.
  static std::string take_thought(std::string& content) {
    std::string_view text = after_blanks(content);
    const std::size_t end = text.find(llm::kThoughtEnd);
    if (!text.starts_with(llm::kThoughtStart) || end == std::string_view::npos) return {};
    std::string thought(after_blanks(text.substr(0, end).substr(llm::kThoughtStart.size())));
    thought.resize(thought.find_last_not_of(kBlanks) + 1);
    content = std::string(after_blanks(text.substr(end + llm::kThoughtEnd.size())));
    return thought;
  }

  Json read_call(const Field& call) {
    if (call["type"].json() == "custom") call.lacks_support_for("a custom tool");
    if (call["type"]) call["type"].one_of({"function"});
    const Field function = call["function"];
    Json read{{"id", call["id"].text()}, {"type", "function"}};
    read["function"]["name"] = function["name"].text();
    read["function"]["arguments"] = read_arguments(function["arguments"]);
    return read;
  }

  Json read_arguments(const Field& arguments) {
    if (arguments.json().is_object()) return arguments.json();
    const std::string_view text = after_blanks(optional_text(arguments));
    if (text.empty()) return Json::object();
    Json read;
    try {
      read = parse(text, "it");
    } catch (const Error& error) {
      arguments.refuse(error.what(), "invalid_value");
    }
    if (!read.is_object()) arguments.must_be("the JSON of an object");
    argument_values_ += count_values(read);
    if (argument_values_ > io::kMaxJsonValues) {
      arguments.refuse(concat("all arguments together have over ", io::kMaxJsonValues, " values"));
    }
    return read;
  }

  static constexpr std::size_t kMaxCalls = 1024;

  /// The request's own limit does not see those within strings.
  std::int64_t argument_values_ = 0;
};

}  // namespace

Json read_messages(const Field& messages) {
  MessageReader reader;
  Json read = Json::array();
  if (!messages) messages.must_be("an array");
  for (const Field& message : messages.items(text::kMaxMessages)) {
    read.push_back(reader.read(message));
  }
  return read;
}

}  // namespace flashmoon::completion
