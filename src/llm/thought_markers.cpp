#include "llm/thought_markers.h"

#include <algorithm>

#include "core/message.h"

namespace flashmoon::llm {
namespace {

constexpr ThoughtMarkers kThoughtMarkers[] = {
    {kThoughtStart, "", kThoughtEnd, "\n</think>\n\n"},     // Qwen, SmolLM3, DeepSeek
    {"<|channel>", "thought", "<channel|>", "<channel|>"},  // Gemma 4
    {"[THINK]", "", "[/THINK]", "[/THINK]"},                // Mistral
};

}  // namespace

const ThoughtMarkers& ThoughtMarkers::of(const Tokenizer& tokenizer) {
  for (const ThoughtMarkers& markers : kThoughtMarkers) {
    if (tokenizer.find(markers.start) && tokenizer.find(markers.end)) return markers;
  }
  return kThoughtMarkers[0];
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
  const bool has_start = thought.starts_with(kThoughtStart);
  if (has_start) thought.remove_prefix(kThoughtStart.size());
  const bool has_end = thought.ends_with(kThoughtEnd);
  if (has_end) thought.remove_suffix(kThoughtEnd.size());
  return concat(has_start ? concat(start, label) : "", thought, has_end ? end : early_end);
}

}  // namespace flashmoon::llm
