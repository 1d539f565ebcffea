// What Gemma's generations share.
#pragma once

#include "llm/families/parts.h"

namespace flashmoon::llm {

/// Which rotation a layer has. As in GGUF, only the first is ever stretched.
inline constexpr std::size_t kFullRotation = 0;
inline constexpr std::size_t kSlidingRotation = 1;

/// Gemma's trunk: a scaled embedding, norms after each block too, and perhaps capped logits.
Config parse_gemma_trunk(const Fields& fields);

/// One layer in every few has full attention.
std::vector<bool> gemma_sliding_layers(const Fields& fields, const Config& config);

void restate_gemma(const GgufFacts& file, io::Json& fields);

}  // namespace flashmoon::llm
