// The exports behind web/src/model/writer.ts.
#include "exports.h"
#include "llm/model_state.h"
#include "sampling.h"
#include "tensors.h"

namespace flashmoon::web {
namespace {

using js::Value;

SequenceOptions read_sequence_options(const Argument& given) {
  given.allow_only({"kv", "context", "precision"});
  SequenceOptions options{.precision = precision_of(given["precision"])};
  if (given["kv"]) options.kv = dtype_named(given["kv"]);
  given["context"].read_into(options.context);
  return options;
}

/// `request.host` hears of each piece, and with `onPrompt` of the prompt. It says when to stop.
GenerateOptions read_generate_options(const Argument& request) {
  const Argument given = request["options"];
  given.allow_only({"temperature", "topK", "topP", "repetitionPenalty", "seed", "maxTokens", "stop",
                    "logprobs", "signal", "onPrompt"});
  Sampling sampling = read_sampling(given, kept<Model>(request["model"])->default_sampling());
  const bool narrows = given["topK"].optional<int>().value_or(0) > 0 ||
                       given["topP"].optional<double>().value_or(1) < 1;
  if (narrows && !given["temperature"] && sampling.temperature == 0) sampling.temperature = 1;

  GenerateOptions options{sampling, given["maxTokens"].optional<std::int64_t>()};
  if (given["stop"]) {
    for (const Argument& stop : given["stop"].items()) {
      options.stop.push_back(stop.as<std::string>());
    }
  }
  given["logprobs"].read_into(options.logprobs);
  const Value host = request["host"].value;
  options.on_text = [host](const Piece& piece) {
    host.call("emit",
              Value::object(
                  {{"text", piece.text}, {"thinking", piece.thinking}, {"tokens", piece.tokens}}));
  };
  if (given["onPrompt"]) {
    options.on_prompt = [host](std::int64_t read, std::int64_t total) {
      host.call("emit", Value::object({{"tokens", read}, {"totalTokens", total}}));
    };
  }
  options.cancelled = [host] { return host["cancelled"].is_true(); };
  return options;
}

std::vector<ChatMessage> read_messages(const Argument& given) {
  std::vector<ChatMessage> messages;
  for (const Argument& message : given.items()) {
    messages.push_back({message["role"].as<std::string>(), message["content"].as<std::string>()});
  }
  return messages;
}

Value to_js(const Generation& generation, std::optional<std::int64_t> dropped_messages = {}) {
  return Value::object({{"ids", Value::array(generation.ids)},
                        {"logprobs", Value::array(generation.logprobs)},
                        {"text", generation.text},
                        {"finishReason", to_string(generation.finish_reason)},
                        {"promptTokens", generation.prompt_tokens},
                        {"reusedTokens", generation.reused_tokens},
                        {"prefillSeconds", generation.prefill_seconds},
                        {"decodeSeconds", generation.decode_seconds},
                        {"droppedMessages", dropped_messages}});
}

Value to_js(std::span<const ChatMessage> messages) {
  Value list = Value::array();
  for (const auto& [role, content] : messages) {
    list.call("push", Value::object({{"role", role}, {"content", content}}));
  }
  return list;
}

}  // namespace

FLASHMOON_EXPORT(new_sequence) {
  const auto sequence = std::make_shared<Sequence>(*kept<Model>(request["model"]),
                                                   read_sequence_options(request["options"]));
  co_return Value::object({{"id", keep(sequence)}, {"context", sequence->context()}});
}

FLASHMOON_EXPORT(generate) {
  const auto sequence = kept<Sequence>(request["sequence"]);
  const GenerateOptions options = read_generate_options(request);
  const Argument given = request["prompt"];
  const std::vector<Token> prompt = given.value.type() == js::Type::string
                                        ? sequence->model().tokenizer().encode(given.value.text())
                                        : given.as<std::vector<Token>>();
  co_return to_js(co_await llm::Access::generate(*sequence, prompt, options));
}

FLASHMOON_EXPORT(new_chat) {
  const auto chat = std::make_shared<Chat>(*kept<Model>(request["model"]),
                                           read_sequence_options(request["options"]));
  co_return Value::object({{"id", keep(chat)},
                           {"context", chat->context()},
                           {"canSwitchThinking", chat->can_switch_thinking()}});
}

FLASHMOON_EXPORT(send) {
  const auto chat = kept<Chat>(request["chat"]);
  const GenerateOptions options = read_generate_options(request);
  const auto text = request["text"].as<std::string>();
  chat->messages = read_messages(request["messages"]);
  chat->thinking = request["thinking"].optional<bool>();
  chat->keep_unanswered = request["keepUnanswered"].optional<bool>().value_or(true);
  const Reply reply = co_await llm::Access::send(*chat, text, options);
  co_return Value::object(
      {{"reply", to_js(reply, reply.dropped_messages)}, {"messages", to_js(chat->messages)}});
}

}  // namespace flashmoon::web
