// The sampling settings that a user has chosen, on any host. The model has the rest.
#pragma once

#include "ops/sampling.h"

namespace flashmoon::llm {

struct SamplingChoices {
  std::optional<double> temperature{};
  std::optional<int> top_k{};
  std::optional<double> top_p{};
  std::optional<double> min_p{};
  std::optional<double> repetition_penalty{};
  std::optional<double> presence_penalty{};
  std::optional<double> frequency_penalty{};
  std::optional<std::uint64_t> seed{};

  /// Throws for a value out of range.
  ops::Sampling over(const ops::Sampling& defaults) const {
    // Asking a greedy model to narrow its choice is asking it to sample.
    const bool narrows = top_k.value_or(0) > 0 || top_p.value_or(1) < 1 || min_p.value_or(0) > 0;
    const double usual = defaults.temperature == 0 && narrows ? 1 : defaults.temperature;
    const ops::Sampling sampling{temperature.value_or(usual),
                                 top_k.value_or(defaults.top_k),
                                 top_p.value_or(defaults.top_p),
                                 repetition_penalty.value_or(defaults.repetition_penalty),
                                 seed.value_or(defaults.seed),
                                 min_p.value_or(defaults.min_p),
                                 presence_penalty.value_or(defaults.presence_penalty),
                                 frequency_penalty.value_or(defaults.frequency_penalty)};
    ops::check_sampling(sampling);
    return sampling;
  }
};

}  // namespace flashmoon::llm
