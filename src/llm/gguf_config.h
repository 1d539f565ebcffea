// Restates a GGUF file's keys as the fields of transformers' files, which are then read as usual.
#pragma once

#include "llm/checkpoint.h"
#include "llm/config.h"
#include "llm/fields.h"
#include "llm/gguf_set.h"

namespace flashmoon::llm {

/// Its rotations still lack what `read_rope_divisors` does.
Config parse_gguf_config(const GgufSet& set);

/// GGUF keeps most ways of stretching RoPE as small tensors, which divide the frequencies.
Async<> read_rope_divisors(const GgufSet& set, const Checkpoint& checkpoint, Config& config);

/// As generation_config.json, but for the end tokens, which the tokenizer knows.
Fields restate_generation(const GgufPart& first);

}  // namespace flashmoon::llm
