#include "llm/thought_markers.h"

#include <algorithm>

#include "core/message.h"

namespace flashmoon::llm {
namespace {

constexpr ThoughtMarkers kThoughtMarkers[] = {
    {kThoughtStart, "", kThoughtEnd, "\n</think>\n\n", "\n"},     // Qwen, SmolLM3, DeepSeek
    {"<|channel>", "thought", "<channel|>", "<channel|>", "\n"},  // Gemma 4
    {"[THINK]", "", "[/THINK]", "[/THINK]", ""},                  // Mistral
};

bool skip_prefix(std::string_view& text, std::string_view prefix) {
  const bool has_it = text.starts_with(prefix);
  if (has_it) text.remove_prefix(prefix.size());
  return has_it;
}

}  // namespace

const ThoughtMarkers& ThoughtMarkers::of(const Tokenizer& tokenizer) {
  const ThoughtMarkers* own = starting_with(start_in(tokenizer));
  return own != nullptr ? *own : kThoughtMarkers[0];
}

std::string_view ThoughtMarkers::start_in(const Tokenizer& tokenizer) {
  for (const ThoughtMarkers& markers : kThoughtMarkers) {
    if (tokenizer.find(markers.start) && tokenizer.find(markers.end)) return markers.start;
  }
  return {};
}

const ThoughtMarkers* ThoughtMarkers::starting_with(std::string_view start) {
  const auto* found = std::ranges::find(kThoughtMarkers, start, &ThoughtMarkers::start);
  return found != std::end(kThoughtMarkers) ? found : nullptr;
}

ThoughtTracker::ThoughtTracker(const Tokenizer& tokenizer, std::span<const Token> prompt)
    : start(tokenizer.find(ThoughtMarkers::of(tokenizer).start)),
      end(tokenizer.find(ThoughtMarkers::of(tokenizer).end)) {
  // Some templates open the thought themselves, at the very end of the prompt.
  for (const Token token : prompt.last(std::min<std::size_t>(prompt.size(), 3))) push(token);
}

bool ThoughtTracker::push(Token token) {
  const bool belongs = is_open || token == start;
  is_open = belongs && token != end;
  return belongs;
}

std::string ThoughtMarkers::for_template(std::string_view thought) const {
  // It lacks its start if the template opened it.
  const bool has_start = skip_prefix(thought, kThoughtStart);
  const bool has_end = thought.ends_with(kThoughtEnd);
  if (has_end) thought.remove_suffix(kThoughtEnd.size());
  return concat(has_start ? concat(start, label) : "", thought, has_end ? end : early_end);
}

PartedReply ThoughtMarkers::part(std::string_view reply) const {
  std::string_view rest = reply;
  const bool has_start = skip_prefix(rest, concat(start, label));
  const std::size_t at = rest.find(end);
  // Otherwise the template opened the thought, unless the reply only speaks of the markers.
  const bool is_thought = has_start || (rest.find(start) > at && rest.find(early_end) <= at);
  if (at == std::string_view::npos || !is_thought) return {std::nullopt, reply};

  std::string_view thought = rest.substr(0, at);
  std::string_view answer = rest.substr(at + end.size());
  const std::string_view before_end = early_end.substr(0, early_end.find(end));
  skip_prefix(thought, lead);
  if (thought.ends_with(before_end)) thought.remove_suffix(before_end.size());
  skip_prefix(answer, early_end.substr(before_end.size() + end.size()));
  return {thought, answer};
}

std::string ThoughtMarkers::join(std::string_view thought, std::string_view answer) const {
  return concat(start, label, lead, thought, early_end, answer);
}

}  // namespace flashmoon::llm
