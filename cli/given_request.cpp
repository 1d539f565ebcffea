#include "given_request.h"

#include "completion/conversation.h"
#include "completion/random.h"
#include "completion/schema.h"
#include "io/json.h"
#include "os/os.h"
#include "request_fields.h"
#include "text_arguments.h"

namespace flashmoon::cli {
namespace {

using completion::Field;

completion::Json read_json(const std::filesystem::path& file) {
  const std::string text = TextArguments{std::nullopt, file}.read(io::kMaxJsonBytes);
  return completion::parse(text, file == "-" ? "standard input" : os::display(file));
}

completion::Json request_in(const std::filesystem::path& file) {
  completion::Json given = read_json(file);
  if (given.is_array()) return {{"messages", std::move(given)}};
  require(given.contains("messages") && given["messages"].is_array(),
          "--messages needs a list of messages, or a request with `messages`");
  return given;
}

/// People also keep a schema as OpenAI wraps it, which as a schema would allow anything.
completion::Json response_format_in(const std::filesystem::path& file) {
  completion::Json given = read_json(file);
  require(given.is_object(), "--schema needs a JSON schema, which is an object");
  if (given.contains("json_schema")) return given;
  if (!given.contains("schema")) given = {{"name", "reply"}, {"schema", std::move(given)}};
  return {{"type", "json_schema"}, {"json_schema", std::move(given)}};
}

void set_system_message(completion::Json& messages, const std::string& text) {
  check_encoding(text, "--system");
  while (!messages.empty() && messages[0].contains("role") &&
         (messages[0]["role"] == "system" || messages[0]["role"] == "developer")) {
    messages.erase(0);
  }
  messages.insert(messages.begin(), completion::Json{{"role", "system"}, {"content", text}});
}

void apply_options(completion::Json& request, const ReplyArguments& arguments) {
  request.update(request_fields(arguments));
  // These would win over the fields that the options have become.
  if (arguments.max_tokens) request.erase("max_completion_tokens");
  if (arguments.thinking && Field(request)["chat_template_kwargs"]["enable_thinking"]) {
    request["chat_template_kwargs"].erase("enable_thinking");
  }
  if (arguments.system) set_system_message(request["messages"], *arguments.system);
}

}  // namespace

completion::Json given_request(const RequestFiles& files, const std::optional<std::string>& prompt,
                               const ReplyArguments& arguments) {
  completion::Json request = files.messages
                                 ? request_in(*files.messages)
                                 : completion::Json{{"messages", completion::Json::array()}};
  if (files.schema) request["response_format"] = response_format_in(*files.schema);
  if (prompt) request["messages"].push_back({{"role", "user"}, {"content", *prompt}});
  apply_options(request, arguments);
  if (request["seed"].is_null()) request["seed"] = completion::random_bits() >> 32;
  request["stream"] = true;

  const Field fields(request);
  if (fields["n"] && fields["n"].json() != 1)
    fields["n"].must_be("1, since generate gives one reply");
  completion::read_conversation(fields);
  completion::read_response_format(fields["response_format"]);
  return request;
}

}  // namespace flashmoon::cli
