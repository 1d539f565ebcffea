#include "completion/choice.h"

#include <algorithm>

#include "completion/random.h"
#include "text/tokenizer/access.h"

namespace flashmoon::completion {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";

std::string_view without_first_spaces(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kSpaces), text.size()));
}

std::int64_t characters_begun_in(std::string_view bytes) {
  return std::ranges::count_if(bytes, [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

Choice::Choice(llm::Runner& runner, llm::Job job, const Tokenizer& tokenizer,
               GenerateOptions options, const Reading& reading)
    : tokenizer_(tokenizer),
      parts_thoughts_(reading.kind == llm::ReplyKind::answer),
      thought_(tokenizer, job.prompt),
      calls_(reading.syntax != nullptr ? reading.syntax->reader(reading.tools, *this) : nullptr),
      options_(listening(std::move(options))),
      reply_(runner, std::move(job), tokenizer, options_, reading.kind, reading.call_markers),
      whole_{.content = reading.echo},
      added_(whole_) {}

GenerateOptions Choice::listening(GenerateOptions options) {
  options.on_text = [this](const Piece& piece) { on_piece(piece); };
  return options;
}

Async<Message> Choice::catch_up() {
  if (!has_ended_ && co_await reply_.catch_up()) {
    has_ended_ = true;
    // The tokens that are left gave no text, and one that ends the reply is no part of it.
    const bool was_stopped = generation().finish_reason == FinishReason::stop;
    if (!was_stopped || thought_.is_open)
      follow_tokens(generation().ids.size() - (was_stopped ? 1 : 0));
    if (calls_) calls_->finish();
  }
  co_return std::exchange(added_, {});
}

const char* Choice::finish_reason() const {
  if (!has_ended_) return nullptr;
  if (generation().finish_reason != FinishReason::stop) return "length";
  return whole_.calls.empty() ? "stop" : "tool_calls";
}

void Choice::on_piece(const Piece& piece) {
  follow_tokens(piece.tokens);
  if (parts_thoughts_ && piece.thinking) return on_thought(piece.text);
  const std::string_view text = is_after_thought_ ? without_first_spaces(piece.text) : piece.text;
  if (text.empty()) return;
  is_after_thought_ = false;
  calls_ ? calls_->push(text) : on_content(text);
}

void Choice::on_thought(std::string_view text) {
  thought_spaces_ += whole_.reasoning.empty() ? without_first_spaces(text) : text;
  const std::size_t end = thought_spaces_.find_last_not_of(kSpaces) + 1;
  for (Message* message : {&whole_, &added_}) message->reasoning.append(thought_spaces_, 0, end);
  thought_spaces_.erase(0, end);
}

void Choice::on_content(std::string_view text) {
  for (Message* message : {&whole_, &added_}) message->content += text;
}

void Choice::on_call(std::string_view name) {
  const Message::Call call{whole_.calls.size(), new_id("call_"), std::string(name)};
  for (Message* message : {&whole_, &added_}) message->calls.push_back(call);
}

void Choice::on_arguments(std::string_view json) {
  if (added_.calls.empty()) added_.calls.push_back({whole_.calls.size() - 1});
  for (Message* message : {&whole_, &added_}) message->calls.back().arguments += json;
}

/// Counts or scores the reply's tokens, up to `count` of them.
void Choice::follow_tokens(std::size_t count) {
  const Generation& reply = generation();
  for (; followed_ < count; ++followed_) {
    const Token token = reply.ids[followed_];
    if (parts_thoughts_ && thought_.push(token)) {
      ++reasoning_tokens_;
      is_after_thought_ = whole_.content.empty();
    } else if (options_.logprobs) {
      Message::Scored scored{{token, reply.logprobs[followed_]}, {}, offset_};
      if (options_.top_logprobs > 0) scored.alternatives = reply.top_logprobs[followed_];
      for (Message* message : {&whole_, &added_}) message->tokens.push_back(scored);
      offset_ += characters_begun_in(detail::TokenizerAccess::bytes_of(tokenizer_, token));
    }
  }
}

}  // namespace flashmoon::completion
