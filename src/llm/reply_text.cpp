#include "llm/reply_text.h"

#include <algorithm>
#include <utility>

#include "core/message.h"
#include "text/tokenizer/access.h"

namespace flashmoon::llm {

ReplyText::ReplyText(const Tokenizer& tokenizer, std::span<const Token> prompt,
                     const GenerateOptions& options, ReplyKind kind, std::span<const Token> shown)
    : options_(options),
      kind_(kind),
      decoder_(tokenizer),
      markers_(ThoughtMarkers::of(tokenizer)),
      thought_(tokenizer, prompt) {
  if (kind == ReplyKind::continuation) detail::TokenizerAccess::follow(decoder_, prompt);
  for (const std::string& stop : options.stop) require(!stop.empty(), "a stop string is empty");
  for (const Token token : shown) shown_[token] = tokenizer.decode({&token, 1}, false);
}

std::string ReplyText::text_of(Token token) {
  std::string piece = decoder_.push(token);
  if (piece.empty() && shown_.contains(token)) piece = shown_[token];
  const bool starts = token == thought_.start;
  if (!starts && token != thought_.end) return label_ ? without_label(std::move(piece)) : piece;
  // The decoder has skipped the marker if it is a special token.
  const std::string_view own = starts ? markers_.start : markers_.end;
  if (piece.ends_with(own)) piece.resize(piece.size() - own.size());
  piece.insert(0, std::exchange(label_, std::nullopt).value_or(""));
  if (starts) label_.emplace();
  return kind_ == ReplyKind::answer ? piece : concat(piece, starts ? kThoughtStart : kThoughtEnd);
}

std::string ReplyText::without_label(std::string piece) {
  piece.insert(0, *std::exchange(label_, std::nullopt));
  if (piece.starts_with(markers_.label)) return piece.substr(markers_.label.size());
  if (!markers_.label.starts_with(piece)) return piece;
  label_ = std::move(piece);
  return {};
}

bool ReplyText::push(Token token) {
  ++tokens_;
  const bool is_thought = thought_.push(token);
  text_ += text_of(token);
  is_thought_.resize(text_.size(), is_thought);
  if (is_thought && kind_ == ReplyKind::answer) {
    release(text_.size());
    return false;
  }

  std::size_t stop_at = std::string::npos;
  for (const std::string& stop : options_.stop)
    stop_at = std::min(stop_at, text_.find(stop, released_));
  stopped_ = stop_at != std::string::npos;
  if (stopped_) {
    text_.resize(stop_at);
    return true;
  }
  const auto may_begin_stop = [&](std::size_t at) {
    return std::ranges::any_of(options_.stop, [&](std::string_view stop) {
      return stop.starts_with(std::string_view(text_).substr(at));
    });
  };
  std::size_t safe = released_;
  while (safe < text_.size() && !may_begin_stop(safe)) ++safe;
  release(safe);
  return false;
}

std::string ReplyText::finish() {
  if (!stopped_) text_ += label_.value_or("") + decoder_.finish();
  is_thought_.resize(text_.size(), thought_.is_open);
  release(text_.size());
  return text_;
}

void ReplyText::release(std::size_t end) {
  while (released_ < end) {
    const std::size_t begin = released_;
    while (released_ < end && is_thought_[released_] == is_thought_[begin]) ++released_;
    if (options_.on_text) {
      options_.on_text(
          {std::string_view(text_).substr(begin, released_ - begin), is_thought_[begin], tokens_});
    }
  }
}

}  // namespace flashmoon::llm
