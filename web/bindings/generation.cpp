// The exports behind web/src/model/proxies.ts.
#include "conversation.h"
#include "engines.h"
#include "exports.h"
#include "llm/model_state.h"
#include "llm/thought_markers.h"
#include "sampling.h"

namespace flashmoon::web {
namespace {

using js::Value;

template <class Writer>
std::shared_ptr<Writer> new_writer(const Argument& request) {
  const std::shared_ptr<Engine> engine = engine_for(request);
  const auto both = std::make_shared<std::pair<std::shared_ptr<Engine>, Writer>>(engine, *engine);
  return {both, &both->second};
}

/// `request.host` hears of each piece, and with `onPrompt` of the prompt. It says when to stop.
GenerateOptions read_generate_options(const Argument& request) {
  const Argument given = request["options"];
  given.allow_only({"temperature", "topK", "topP", "minP", "repetitionPenalty", "presencePenalty",
                    "frequencyPenalty", "logitBias", "seed", "maxTokens", "stop", "logprobs",
                    "topLogprobs", "signal", "onPrompt"});
  GenerateOptions options{
      read_sampling(given).over(kept<Model>(request["model"])->default_sampling()),
      given["maxTokens"].optional<std::int64_t>()};
  for (const Argument& pair :
       given["logitBias"] ? given["logitBias"].items() : std::vector<Argument>()) {
    options.logit_bias[pair["token"].as<int>()] = static_cast<float>(pair["bias"].as<double>());
  }
  given["topLogprobs"].read_into(options.top_logprobs);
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

Value to_js(const Generation& generation, std::optional<std::int64_t> dropped_messages = {}) {
  const Value likeliest = Value::array();
  for (const std::vector<TokenLogprob>& tokens : generation.top_logprobs) {
    const Value list = Value::array();
    for (const auto& [token, logprob] : tokens) {
      list.call("push", Value::object({{"token", token}, {"logprob", logprob}}));
    }
    likeliest.call("push", list);
  }
  return Value::object({{"ids", Value::array(generation.ids)},
                        {"logprobs", Value::array(generation.logprobs)},
                        {"topLogprobs", likeliest},
                        {"text", generation.text},
                        {"finishReason", to_string(generation.finish_reason)},
                        {"promptTokens", generation.prompt_tokens},
                        {"reusedTokens", generation.reused_tokens},
                        {"prefillSeconds", generation.prefill_seconds},
                        {"decodeSeconds", generation.decode_seconds},
                        {"draftedTokens", generation.drafted_tokens},
                        {"acceptedTokens", generation.accepted_tokens},
                        {"droppedMessages", dropped_messages}});
}

}  // namespace

FLASHMOON_EXPORT(new_sequence) {
  const auto sequence = new_writer<Sequence>(request);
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
  const auto chat = new_writer<Chat>(request);
  const Tokenizer& tokenizer = kept<Model>(request["model"])->tokenizer();
  co_return Value::object({{"id", keep(chat)},
                           {"context", chat->context()},
                           {"canSwitchThinking", chat->can_switch_thinking()},
                           {"thoughtStart", llm::ThoughtMarkers::start_in(tokenizer)}});
}

FLASHMOON_EXPORT(send) {
  const auto chat = kept<Chat>(request["chat"]);
  const GenerateOptions options = read_generate_options(request);
  const auto text = request["text"].as<std::string>();
  chat->messages = read_messages(request["messages"]);
  chat->thinking = request["thinking"].optional<bool>();
  chat->keep_unanswered = request["keepUnanswered"].optional<bool>().value_or(true);
  const Reply reply = co_await llm::Access::send(*chat, text, options);
  // The caller owns the conversation, and is told only how it changed.
  const std::vector<ChatMessage> messages = std::exchange(chat->messages, {});
  const bool is_kept = chat->keep_unanswered || !reply.ids.empty();
  co_return Value::object({{"reply", to_js(reply, reply.dropped_messages)},
                           {"droppedFrom", is_kept && messages.front().role == "system" ? 1 : 0},
                           {"added", to_js(std::span(messages).last(is_kept ? 2 : 0))}});
}

}  // namespace flashmoon::web
