#include "completion/order_reader.h"

#include "completion/reply_grammar.h"
#include "completion/schema.h"
#include "text/tokenizer/access.h"

namespace flashmoon::completion {
namespace {

std::variant<ChatFormat, Error> format_of(const llm::Blueprint& model) {
  try {
    return ChatFormat(model);
  } catch (const Error& error) {
    return error;
  }
}

}  // namespace

OrderReader::OrderReader(const llm::Blueprint& model, std::int64_t context)
    : model_(model), context_(context), format_(format_of(model)) {}

Async<Order> OrderReader::read(Endpoint endpoint, const Field& request) {
  Order order{endpoint,
              read_settings(endpoint, request, model_.defaults.sampling, model_.config.vocabulary)};
  if (endpoint == Endpoint::chat) {
    co_await read_chat(request, order);
  } else {
    read_prompts(request, order);
  }
  co_return order;
}

Async<> OrderReader::read_chat(const Field& request, Order& order) {
  if (const Error* error = std::get_if<Error>(&format_)) throw *error;
  const ChatFormat& format = std::get<ChatFormat>(format_);
  Conversation conversation = read_conversation(request);
  const std::optional<Json> schema = read_response_format(request["response_format"]);
  if (!conversation.tool_use.callable.empty()) {
    order.syntax = &format.tool_syntax();
    order.call_markers = format.call_markers();
  }
  order.end_tokens = format.end_tokens();
  order.prompts.push_back({format.prompt(conversation, context_)});
  const std::vector<Token>& prompt = order.prompts.front().tokens;
  check_length(request["messages"], prompt);

  if (const auto lark = reply_grammar(model_, format, prompt, conversation.tool_use, schema)) {
    if (order.settings.ignores_end)
      request["ignore_eos"].refuse("a reply ends where its grammar does");
    const grammar::Vocabulary tokens = co_await vocabulary();
    try {
      order.constraint = grammar::Matcher(tokens, *lark);
    } catch (const Error& error) {
      request[schema ? "response_format" : "tools"].refuse(
          concat("the schema cannot be enforced: ", error.what()), "invalid_json_schema");
    }
  }
  order.tools = std::move(conversation.tool_use.callable);
}

/// `prompt` is a text or an array of ids, or an array of either.
void OrderReader::read_prompts(const Field& request, Order& order) const {
  for (const char* name : {"response_format", "tools"}) {
    if (request[name]) request[name].lacks_support_for("using it outside a chat");
  }
  const bool echoes = request["echo"].flag().value_or(false);
  if (echoes && order.settings.generate.logprobs) {
    request["echo"].lacks_support_for("scoring the prompt");
  }
  const Field given = request["prompt"];
  const bool is_list =
      given.json().is_array() && !given.json().empty() && !given.json()[0].is_number();
  const auto most = static_cast<std::size_t>(kMaxChoices / order.settings.choices_per_prompt);
  for (const Field& prompt : is_list ? given.items(most) : std::vector{given}) {
    std::vector<Token> tokens = tokens_of(prompt);
    check_length(prompt, tokens);
    std::string echo = !echoes                     ? ""
                       : prompt.json().is_string() ? prompt.text()
                                                   : model_.tokenizer.decode(tokens);
    order.prompts.push_back({std::move(tokens), std::move(echo)});
  }
}

std::vector<Token> OrderReader::tokens_of(const Field& prompt) const {
  if (prompt.json().is_string()) {
    check_prompt_size(prompt, std::ssize(prompt.text()), context_);
    return model_.tokenizer.encode(prompt.text());
  }
  if (!prompt.json().is_array()) prompt.must_be("a string or an array of tokens");
  std::vector<Token> tokens;
  for (const Field& id : prompt.items()) {
    if (!id) id.must_be("a token's id");
    tokens.push_back(static_cast<Token>(id.whole(0, model_.config.vocabulary - 1).value()));
  }
  return tokens;
}

void OrderReader::check_length(const Field& source, std::span<const Token> prompt) const {
  if (prompt.empty()) source.refuse("the prompt has no tokens", "invalid_value");
  if (std::ssize(prompt) < context_) return;
  // Frameworks know this error by its code, or by the words "maximum context length".
  source.refuse(
      concat("the prompt has ", prompt.size(), " tokens, but the maximum context length is ",
             context_, " tokens, of which the reply needs one"),
      "context_length_exceeded");
}

/// Where this can be suspended, in wasm, a mutex does nothing.
Async<grammar::Vocabulary> OrderReader::vocabulary() {
  const std::scoped_lock lock(vocabulary_mutex_);
  if (vocabulary_) co_return *vocabulary_;
  std::vector<std::string> spellings;
  spellings.reserve(model_.config.vocabulary);
  for (Token id = 0; id < model_.config.vocabulary; ++id) {
    spellings.push_back(detail::TokenizerAccess::bytes_of(model_.tokenizer, id));
  }
  const ChatFormat& format = std::get<ChatFormat>(format_);
  co_return vocabulary_.emplace(
      co_await grammar::Vocabulary::of(spellings, format.control_tokens(), format.end_tokens()));
}

}  // namespace flashmoon::completion
