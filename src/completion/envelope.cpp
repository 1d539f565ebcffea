#include "completion/envelope.h"

#include <chrono>

#include "completion/random.h"
#include "text/tokenizer/access.h"

namespace flashmoon::completion {
namespace {

using Tokens = std::span<const Message::Scored>;

std::string bytes_of(const Tokenizer& tokenizer, const TokenLogprob& scored) {
  return detail::TokenizerAccess::bytes_of(tokenizer, scored.token);
}

Json chat_logprobs(const Tokenizer& tokenizer, Tokens tokens) {
  const auto entry_of = [&](const TokenLogprob& scored) {
    const std::string bytes = bytes_of(tokenizer, scored);
    return Json{{"token", bytes},
                {"logprob", scored.logprob},
                {"bytes", std::vector<std::uint8_t>(bytes.begin(), bytes.end())}};
  };
  Json content = Json::array();
  for (const Message::Scored& scored : tokens) {
    content.push_back(entry_of(scored));
    Json& alternatives = content.back()["top_logprobs"] = Json::array();
    for (const TokenLogprob& other : scored.alternatives) alternatives.push_back(entry_of(other));
  }
  return {{"content", std::move(content)}, {"refusal", nullptr}};
}

Json text_logprobs(const Tokenizer& tokenizer, Tokens tokens) {
  Json lists;
  for (const char* name : {"tokens", "token_logprobs", "top_logprobs", "text_offset"}) {
    lists[name] = Json::array();
  }
  for (const Message::Scored& scored : tokens) {
    Json likeliest = Json::object();
    // Tokens that are parts of characters all read as U+FFFD. The likeliest of them stays.
    for (const TokenLogprob& other : scored.alternatives) {
      likeliest.emplace(tokenizer.decode({&other.token, 1}, false), other.logprob);
    }
    lists["tokens"].push_back(bytes_of(tokenizer, scored));
    lists["token_logprobs"].push_back(scored.logprob);
    lists["top_logprobs"].push_back(std::move(likeliest));
    lists["text_offset"].push_back(scored.offset);
  }
  return lists;
}

Json call_of(const Message::Call& call, bool is_chunk) {
  Json fields;
  if (is_chunk) fields["index"] = call.index;
  if (!call.id.empty()) {
    fields["id"] = call.id;
    fields["type"] = "function";
    fields["function"]["name"] = call.name;
  }
  fields["function"]["arguments"] = call.arguments;
  return fields;
}

void add_parts(const Message& message, bool is_chunk, Json& fields) {
  if (!message.content.empty()) fields["content"] = message.content;
  // Clients look for it under either name.
  for (const char* name : {"reasoning_content", "reasoning"}) {
    if (!message.reasoning.empty()) fields[name] = message.reasoning;
  }
  for (const Message::Call& call : message.calls) {
    fields["tool_calls"].push_back(call_of(call, is_chunk));
  }
}

Json usage_of(const Usage& usage) {
  Json fields{{"prompt_tokens", usage.prompt_tokens},
              {"completion_tokens", usage.completion_tokens},
              {"total_tokens", usage.prompt_tokens + usage.completion_tokens}};
  fields["prompt_tokens_details"]["cached_tokens"] = usage.cached_tokens;
  fields["completion_tokens_details"]["reasoning_tokens"] = usage.reasoning_tokens;
  return fields;
}

}  // namespace

Envelope::Envelope(Endpoint endpoint, std::string model_name, const Settings& settings,
                   const Tokenizer& tokenizer)
    : endpoint_(endpoint),
      id_(new_id(endpoint == Endpoint::chat ? "chatcmpl-" : "cmpl-")),
      created_(std::chrono::system_clock::now().time_since_epoch() / std::chrono::seconds(1)),
      model_name_(std::move(model_name)),
      settings_(settings),
      tokenizer_(tokenizer) {}

std::string Envelope::opening_chunk(std::size_t index) const {
  return chunk_of(choice_of(index, "delta", {{"role", "assistant"}, {"content", ""}}, {}, nullptr));
}

std::string Envelope::chunk(std::size_t index, const Message& added) const {
  Json delta = Json::object();
  add_parts(added, true, delta);
  return chunk_of(choice_of(index, "delta", std::move(delta), added, nullptr));
}

std::string Envelope::closing_chunk(std::size_t index, const char* finish_reason) const {
  return chunk_of(choice_of(index, "delta", Json::object(), {}, finish_reason));
}

std::string Envelope::usage_chunk(const Usage& usage) const {
  Json chunk = around(Json::array(), true);
  chunk["usage"] = usage_of(usage);
  return text_of(chunk);
}

std::string Envelope::response(const std::list<Choice>& choices, const Usage& usage) const {
  Json response = around(Json::array(), false);
  response["usage"] = usage_of(usage);
  Json& written = response["choices"];
  for (const Choice& choice : choices) {
    const Message& message = choice.message();
    Json fields{{"role", "assistant"}, {"content", message.calls.empty() ? Json("") : Json()}};
    add_parts(message, false, fields);
    written.push_back(
        choice_of(written.size(), "message", std::move(fields), message, choice.finish_reason()));
  }
  return text_of(response);
}

Json Envelope::around(Json choices, bool is_chunk) const {
  const char* chat_object = is_chunk ? "chat.completion.chunk" : "chat.completion";
  return {{"id", id_},
          {"object", endpoint_ == Endpoint::chat ? chat_object : "text_completion"},
          {"created", created_},
          {"model", model_name_},
          {"choices", std::move(choices)}};
}

std::string Envelope::chunk_of(Json choice) const {
  Json chunk = around(Json::array({std::move(choice)}), true);
  if (settings_.streams_usage) chunk["usage"] = nullptr;
  return text_of(chunk);
}

Json Envelope::choice_of(std::size_t index, const char* field, Json fields, const Message& message,
                         const char* finish_reason) const {
  const bool is_chat = endpoint_ == Endpoint::chat;
  const bool is_scored = settings_.generate.logprobs &&
                         (!message.tokens.empty() || std::string_view(field) == "message");
  const auto logprobs_of = is_chat ? chat_logprobs : text_logprobs;
  return {{"index", index},
          {is_chat ? field : "text", is_chat ? std::move(fields) : Json(message.content)},
          {"logprobs", is_scored ? logprobs_of(tokenizer_, message.tokens) : Json()},
          {"finish_reason", finish_reason != nullptr ? Json(finish_reason) : Json()}};
}

}  // namespace flashmoon::completion
