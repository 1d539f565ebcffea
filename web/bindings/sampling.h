// The sampling options that the kernels and the models share.
#pragma once

#include "argument.h"
#include "llm/sampling_choices.h"

namespace flashmoon::web {

inline llm::SamplingChoices read_sampling(const Argument& given) {
  const std::optional seed = given["seed"].optional<std::int64_t>();
  if (seed.value_or(0) < 0) given["seed"].refuse("0 or more");
  return {given["temperature"].optional<double>(),
          given["topK"].optional<int>(),
          given["topP"].optional<double>(),
          given["minP"].optional<double>(),
          given["repetitionPenalty"].optional<double>(),
          given["presencePenalty"].optional<double>(),
          given["frequencyPenalty"].optional<double>(),
          seed};
}

}  // namespace flashmoon::web
