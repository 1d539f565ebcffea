// Also the exports behind web/src/cli/conversation.ts.
#include "conversation.h"

#include "completion/console.h"
#include "exports.h"
#include "sampling.h"

namespace flashmoon::web {

using js::Value;

namespace {

/// `files` is web/src/cli/text-files.ts.
completion::ConsoleFiles console_files(const Value& files) {
  const auto read = [files](const std::string& path,
                            std::int64_t most) -> std::optional<std::string> {
    const Value bytes = files.call("read", path, most);
    if (bytes.is_undefined()) return std::nullopt;
    std::string text(bytes["length"].integer(), '\0');
    bytes.read_bytes(0, std::as_writable_bytes(std::span(text)));
    return text;
  };
  const auto replace = [files](const std::string& path, const std::string& text) {
    files.call("replace", path, text);
  };
  return {read, replace, files["home"].text()};
}

}  // namespace

std::vector<ChatMessage> read_messages(const Argument& given) {
  std::vector<ChatMessage> messages;
  for (const Argument& message : given.items()) {
    messages.push_back({message["role"].as<std::string>(), message["content"].as<std::string>()});
  }
  return messages;
}

Value to_js(std::span<const ChatMessage> messages) {
  Value list = Value::array();
  for (const auto& [role, content] : messages) {
    list.call("push", Value::object({{"role", role}, {"content", content}}));
  }
  return list;
}

FLASHMOON_EXPORT(interpret_line) {
  const Argument chat = request["chat"];
  completion::ConsoleState state{read_messages(chat["messages"]),
                                 chat["thinking"].optional<bool>(),
                                 read_sampling(request["options"]),
                                 request["options"]["maxTokens"].optional<std::int64_t>(),
                                 chat["canSwitchThinking"].as<bool>(),
                                 read_sampling(request["defaults"]).over({}),
                                 request["thoughtStart"].as<std::string>(),
                                 console_files(request["files"].value)};
  const completion::LineEffect effect =
      completion::interpret(request["line"].as<std::string>(), state);
  co_return Value::object(
      {{"note", effect.note},
       {"message", effect.message},
       {"quits", effect.quits},
       {"isRetry", effect.is_retry},
       {"chat", Value::object({{"messages", to_js(state.messages)}, {"thinking", state.thinking}})},
       {"options", Value::object({{"temperature", state.sampling.temperature},
                                  {"topK", state.sampling.top_k},
                                  {"topP", state.sampling.top_p},
                                  {"minP", state.sampling.min_p},
                                  {"seed", state.sampling.seed},
                                  {"maxTokens", state.max_tokens}})}});
}

FLASHMOON_EXPORT(summarise_reply) {
  Reply reply;
  request["ids"].read_into(reply.ids);
  request["promptTokens"].read_into(reply.prompt_tokens);
  request["reusedTokens"].read_into(reply.reused_tokens);
  request["prefillSeconds"].read_into(reply.prefill_seconds);
  request["decodeSeconds"].read_into(reply.decode_seconds);
  request["droppedMessages"].read_into(reply.dropped_messages);
  using enum FinishReason;
  for (const FinishReason reason : {length, context, cancelled}) {
    if (request["finishReason"].as<std::string>() == to_string(reason))
      reply.finish_reason = reason;
  }
  co_return completion::summary_of(reply, request["isRetry"].as<bool>());
}

}  // namespace flashmoon::web
