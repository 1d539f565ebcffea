// The fields that both endpoints take: how to sample, how much, and what to send back.
#pragma once

#include "completion/completion.h"
#include "completion/field.h"

namespace flashmoon::completion {

/// The most sequences in one request: its prompts times `n`.
inline constexpr std::int64_t kMaxChoices = 128;

struct Settings {
  /// Without callbacks. Each further choice of a prompt takes the next seed.
  GenerateOptions generate;
  std::int64_t choices_per_prompt = 1;
  /// Goes on past end tokens, as load generators ask.
  bool ignores_end = false;
  bool is_streamed = false;
  bool streams_usage = false;
};

/// Also refuses the fields that ask for what cannot be done. Unknown ones are ignored.
Settings read_settings(Endpoint endpoint, const Field& request, const Sampling& model_defaults,
                       std::int64_t vocabulary);

}  // namespace flashmoon::completion
