#include "requested_reply.h"

#include "completion/completion.h"
#include "completion/schema.h"
#include "llm/thought_markers.h"
#include "terminal.h"

namespace flashmoon::cli {
namespace {

/// Puts a reply's deltas together as the text of a plain prompt's reply, with its thought in tags.
class ReplyWriter {
 public:
  ReplyWriter(bool is_shown, bool is_json) : is_shown_(is_shown), is_json_(is_json) {}

  void add(const completion::Json& delta) {
    if (const std::string thought = delta.value("reasoning_content", ""); !thought.empty()) {
      if (!std::exchange(is_thinking_, true)) write(concat(llm::kThoughtStart, '\n'), true);
      write(thought, true);
    }
    const std::string content = delta.value("content", "");
    if (!content.empty() || delta.contains("tool_calls")) end_thought();
    if (!content.empty()) write(content, false);
  }

  /// Returns the text.
  std::string finish(const completion::Json& calls) {
    if (!is_shown_) return text_;
    if (is_thinking_ && is_json_) print_aside("\n");
    if (is_mid_line_ || calls.empty()) print_reply("\n", false);
    for (const completion::Json& call : calls) print_reply(completion::text_of(call) + '\n', false);
    return text_;
  }

 private:
  void end_thought() {
    if (std::exchange(is_thinking_, false)) write(concat('\n', llm::kThoughtEnd, "\n\n"), true);
  }

  void write(std::string_view text, bool is_thought) {
    text_ += text;
    if (!is_shown_) return;
    if (is_thought && is_json_) return print_aside(text);
    print_reply(text, is_thought);
    is_mid_line_ = !text.ends_with('\n');
  }

  bool is_shown_;
  bool is_json_;
  bool is_thinking_ = false;
  bool is_mid_line_ = false;
  std::string text_;
};

bool holds_json(const completion::Json& text) {
  return text.is_string() && completion::Json::accept(text.get_ref<const std::string&>());
}

}  // namespace

Exchange answer_request(const Engine& engine, const completion::Json& request, bool is_shown) {
  using completion::Json;
  const bool is_json =
      completion::read_response_format(completion::Field(request)["response_format"]).has_value();
  completion::Completion reply =
      completion::Completer(engine, "")
          .start(completion::Endpoint::chat, completion::text_of(request))
          .get();
  ReplyWriter writer(is_shown, is_json);
  while (!reply.has_ended() && !InterruptGuard::interrupted()) {
    const completion::FirstChoice first = reply.first_choice();
    if (first.generation.ids.empty()) show_reading(first.read_tokens, std::ssize(first.prompt));
    for (const std::string& text : reply.advance().get()) {
      const Json chunk = Json::parse(text);
      for (const Json& choice : chunk["choices"]) writer.add(choice["delta"]);
    }
  }

  const completion::FirstChoice first = reply.first_choice();
  Exchange exchange{{first.prompt.begin(), first.prompt.end()},
                    first.generation,
                    request["seed"].get<std::uint64_t>(),
                    Json::parse(reply.response())["choices"][0]["message"]};
  if (!reply.has_ended()) exchange.result.finish_reason = FinishReason::cancelled;
  const Json calls = exchange.message.value("tool_calls", Json::array());
  exchange.result.text = writer.finish(calls);
  // The start of a number is JSON too.
  const bool is_whole = exchange.result.finish_reason == FinishReason::stop;
  exchange.is_incomplete = calls.empty()
                               ? is_json && !(is_whole && holds_json(exchange.message["content"]))
                               : !holds_json(calls.back()["function"]["arguments"]);
  return exchange;
}

}  // namespace flashmoon::cli
