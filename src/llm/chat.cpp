#include "flashmoon/chat.h"

#include <algorithm>

#include "llm/model_state.h"
#include "llm/prompt.h"
#include "llm/turn.h"

namespace flashmoon {
namespace {

const text::ChatTemplate& template_of(const Model& model) {
  const auto& loaded = llm::Access::state(model).chat_template;
  if (const auto* error = std::get_if<Error>(&loaded)) throw *error;
  return std::get<text::ChatTemplate>(loaded);
}

using Messages = std::vector<ChatMessage>;

/// Turns a conversation that ends with the user's message into what the model continues.
class Prompter {
 public:
  Prompter(const Chat& chat, const Model& model) : chat_(chat), model_(model) {}

  Messages with_new(std::string_view text) const {
    llm::check_prompt_bytes(text, chat_.context());
    Messages conversation = chat_.messages;
    conversation.push_back({"user", std::string(text)});
    return conversation;
  }

  std::vector<Token> tokens(const Messages& conversation) const {
    const std::string text = render(conversation);
    llm::check_prompt_bytes(text, chat_.context());
    return encode(text);
  }

  std::optional<std::vector<Token>> tokens_within(int64_t most,
                                                  const Messages& conversation) const {
    const std::string text = render(conversation);
    if (std::ssize(text) > llm::max_prompt_bytes(chat_.context())) return std::nullopt;
    std::vector<Token> tokens = encode(text);
    return std::ssize(tokens) <= most ? std::optional(std::move(tokens)) : std::nullopt;
  }

  /// The system message, and as many of the latest turns as fit; at least one.
  Messages latest_within(int64_t most, const Messages& conversation) const {
    const auto first = conversation.begin() + (conversation.front().role == "system" ? 1 : 0);
    std::vector<Messages::const_iterator> turns;
    for (auto message = first; message != conversation.end(); ++message) {
      if (message->role == "user") turns.push_back(message);
    }
    const auto from = [&](Messages::const_iterator turn) {
      Messages kept(conversation.begin(), first);
      kept.insert(kept.end(), turn, conversation.end());
      return kept;
    };
    const auto is_too_early = [&](auto turn) { return !tokens_within(most, from(turn)); };
    return from(*std::partition_point(turns.begin(), turns.end() - 1, is_too_early));
  }

 private:
  std::string render(const Messages& conversation) const {
    return template_of(model_).render(conversation, {.thinking = chat_.thinking});
  }

  /// The template writes any special tokens itself.
  std::vector<Token> encode(std::string_view text) const {
    return model_.tokenizer().encode(text, false);
  }

  const Chat& chat_;
  const Model& model_;
};

}  // namespace

Chat::Chat(const Model& model, const SequenceOptions& options) : sequence_(model, options) {
  template_of(model);
}

Chat::Chat(const Engine& engine) : sequence_(engine) { template_of(sequence_.model()); }

bool Chat::can_switch_thinking() const {
  return template_of(sequence_.model()).has_thinking_switch();
}

std::vector<Token> Chat::prompt_for(std::string_view text) const {
  const Prompter prompter(*this, sequence_.model());
  return prompter.tokens(prompter.with_new(text));
}

Reply Chat::send(std::string_view text, const GenerateOptions& options) {
  return llm::Access::send(*this, text, options).get();
}

Async<Reply> llm::Access::send(Chat& chat, std::string_view text, const GenerateOptions& options) {
  Turn turn(chat, chat.sequence_.model(), text, options);
  Generation reply =
      co_await generate(chat.sequence_, turn.prompt(), turn.options(), ReplyKind::turn);
  co_return turn.finish(std::move(reply));
}

namespace llm {

Turn::Turn(Chat& chat, const Model& model, std::string_view text, const GenerateOptions& options)
    : chat_(chat), markers_(ThoughtMarkers::of(model.tokenizer())), watched_(options) {
  const Prompter prompter(chat, model);
  conversation_ = prompter.with_new(text);
  const int64_t quarter = chat.context() / 4;
  const int64_t asked =
      options.max_tokens.value_or(Access::state(model).defaults.max_tokens.value_or(quarter));
  const int64_t most = chat.context() - std::max<int64_t>(std::min(asked, quarter), 1);
  if (std::optional<std::vector<Token>> whole = prompter.tokens_within(most, conversation_)) {
    prompt_ = std::move(*whole);
  } else {
    // What is kept moves to new positions, and must be computed again. The spare quarter spreads
    // that cost over many turns.
    conversation_ = prompter.latest_within(most - quarter, conversation_);
    prompt_ = prompter.tokens(conversation_);
  }
  dropped_ = std::ssize(chat.messages) + 1 - std::ssize(conversation_);
  watched_.on_text = [this, &options](const Piece& piece) {
    add(piece);
    if (options.on_text) options.on_text(piece);
  };
}

Reply Turn::finish(Generation generation) {
  if (generation.ids.empty() && !chat_.keep_unanswered) return {std::move(generation)};
  end_thought();
  conversation_.push_back({"assistant", std::move(text_)});
  chat_.messages = std::move(conversation_);
  return {std::move(generation), dropped_};
}

void Turn::add(const Piece& piece) {
  if (!piece.thinking) end_thought();
  (piece.thinking ? thought_ : text_) += piece.text;
}

void Turn::end_thought() {
  if (!thought_.empty()) text_ += markers_.for_template(thought_);
  thought_.clear();
}

}  // namespace llm
}  // namespace flashmoon
