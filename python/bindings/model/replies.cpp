// The work of `generate` and of a chat.
#include "llm/prompt.h"
#include "llm/reply.h"
#include "llm/turn.h"
#include "work.h"

namespace flashmoon::python {
namespace {

using llm::Access;

nb::list list_of(const auto& items, const auto& convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

nb::dict fields_of(const Generation& generation) {
  const auto pair = [](const TokenLogprob& each) {
    return nb::make_tuple(each.token, each.logprob);
  };
  nb::dict fields;
  fields["text"] = to_str(generation.text);
  fields["ids"] = list_of(generation.ids, std::identity());
  fields["finish_reason"] = to_str(to_string(generation.finish_reason));
  fields["logprobs"] = list_of(generation.logprobs, std::identity());
  fields["top_logprobs"] =
      list_of(generation.top_logprobs, [&](const auto& row) { return list_of(row, pair); });
  fields["prompt_tokens"] = generation.prompt_tokens;
  fields["reused_tokens"] = generation.reused_tokens;
  fields["drafted_tokens"] = generation.drafted_tokens;
  fields["accepted_tokens"] = generation.accepted_tokens;
  fields["prefill_seconds"] = generation.prefill_seconds;
  fields["decode_seconds"] = generation.decode_seconds;
  return fields;
}

/// Replies that are written together.
class Replies : public Work {
 public:
  Replies(Engine engine, bool is_streamed)
      : engine_(std::move(engine)), is_streamed_(is_streamed) {}

  /// The options of one more reply, which last as long as this does.
  const GenerateOptions& add_options(const nb::dict& given) {
    GenerateOptions& options =
        options_.emplace_back(read_generate_options(given, model().default_sampling()));
    options.cancelled = [this] { return is_cancelled_; };
    if (is_streamed_) {
      options.on_text = [this](const Piece& piece) {
        pieces_.emplace_back(piece.text, piece.thinking, piece.tokens);
      };
    }
    return options;
  }

  void submit(std::span<const Token> prompt, const GenerateOptions& options, llm::ReplyKind kind) {
    llm::Job job = llm::job_for(Access::state(model()), prompt, options, kind);
    job.claim = Access::runner(engine_);
    replies_.emplace_back(*Access::runner(engine_), std::move(job), model().tokenizer(), options,
                          kind);
    has_ended_ = false;
  }

  bool has_ended() const override { return has_ended_; }
  nb::object finish() override { return list_of(take_generations(), fields_of); }

 protected:
  const Model& model() const { return engine_.model(); }

  std::vector<Generation> take_generations() {
    is_cancelled_ = true;
    catch_up();
    std::vector<Generation> generations;
    for (llm::PendingReply& reply : replies_) generations.push_back(reply.take());
    return generations;
  }

 private:
  bool step() override {
    llm::Runner& runner = *Access::runner(engine_);
    const int turn = runner.turn();
    catch_up();
    if (!has_ended_ && pieces_.empty()) runner.advance(turn).get();
    return !pieces_.empty();
  }

  void catch_up() {
    has_ended_ = true;
    for (llm::PendingReply& reply : replies_) has_ended_ &= reply.catch_up().get();
  }

  nb::list take_news() override {
    return list_of(std::exchange(pieces_, {}), [](const auto& piece) {
      const auto& [text, thinking, tokens] = piece;
      return nb::make_tuple(to_str(text), thinking, tokens);
    });
  }

  Engine engine_;
  bool is_streamed_;
  std::list<GenerateOptions> options_;
  std::list<llm::PendingReply> replies_;
  std::vector<std::tuple<std::string, bool, std::int64_t>> pieces_;
  bool is_cancelled_ = false;
  bool has_ended_ = true;
};

class ChatTurn final : public Replies {
 public:
  ChatTurn(Chat chat, const Engine& engine, bool is_streamed)
      : Replies(engine, is_streamed), chat_(std::move(chat)) {}

  void send(std::string_view text, const GenerateOptions& options) {
    const llm::Turn& turn = turn_.emplace(chat_, model(), text, options);
    submit(turn.prompt(), turn.options(), llm::ReplyKind::turn);
  }

  nb::object finish() override {
    const Reply reply = turn_.value().finish(std::move(take_generations().front()));
    const nb::dict fields = fields_of(reply);
    fields["dropped_messages"] = reply.dropped_messages;
    return nb::make_tuple(fields, list_of(chat_.messages, [](const ChatMessage& message) {
                            return nb::make_tuple(to_str(message.role), to_str(message.content));
                          }));
  }

 private:
  Chat chat_;
  std::optional<llm::Turn> turn_;
};

std::vector<Token> tokens_of(nb::handle prompt, const Engine& engine) {
  if (!nb::isinstance<nb::str>(prompt)) return read_tokens("a prompt that is no string", prompt);
  const std::string text = read_string("prompt", prompt);
  llm::check_prompt_bytes(text, engine.context());
  const Unlocked unlocked;
  return engine.model().tokenizer().encode(text);
}

}  // namespace

std::unique_ptr<Work> start_replies(const LoadedModel& loaded, const nb::list& prompts,
                                    const nb::dict& options, bool is_streamed) {
  auto replies = std::make_unique<Replies>(loaded.engine(), is_streamed);
  for (std::size_t index = 0; index < prompts.size(); ++index) {
    const GenerateOptions& own = replies->add_options(options);
    try {
      replies->submit(tokens_of(prompts[index], loaded.engine()), own,
                      llm::ReplyKind::continuation);
    } catch (const Error& error) {
      fail(prompts.size() > 1 ? concat("prompts[", index, "]: ") : "", error.what());
    }
  }
  return replies;
}

std::unique_ptr<Work> start_turn(const LoadedModel& loaded, nb::handle messages,
                                 nb::handle thinking, nb::handle text, const nb::dict& options,
                                 bool is_streamed) {
  Chat chat(loaded.engine());
  chat.messages = read_messages(messages);
  if (!thinking.is_none()) chat.thinking = static_cast<bool>(nb::bool_(thinking));
  chat.keep_unanswered = false;
  const std::string message = read_string("text", text);
  auto turn = std::make_unique<ChatTurn>(std::move(chat), loaded.engine(), is_streamed);
  const GenerateOptions& own = turn->add_options(options);
  const Unlocked unlocked;
  turn->send(message, own);
  return turn;
}

}  // namespace flashmoon::python
