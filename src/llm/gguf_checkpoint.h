// The tensors of a GGUF model, by transformers' names for them.
#pragma once

#include "llm/checkpoint.h"
#include "llm/config.h"
#include "llm/gguf_set.h"

namespace flashmoon::llm {

/// Only GGUF has these, so they keep their own names.
inline constexpr const char* kRopeDivisors = "rope_freqs.weight";
inline constexpr const char* kShortDivisors = "rope_factors_short.weight";
inline constexpr const char* kLongDivisors = "rope_factors_long.weight";

struct GgufPlace {
  const GgufPart* part = nullptr;
  const io::GgufTensor* tensor = nullptr;
};

/// By its name in GGUF. Both are null if there is no such tensor.
GgufPlace find_in(const GgufSet& set, std::string_view name);

/// It reads no tensor. Throws if one has a type that is not supported, does not suit the config, or
/// is of no use to it, which would mean that the model has maths that we lack.
Checkpoint open_gguf_checkpoint(const std::shared_ptr<const GgufSet>& set, const Config& config);

}  // namespace flashmoon::llm
