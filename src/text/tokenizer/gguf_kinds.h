// A GGUF file holds no pattern or steps. `tokenizer.ggml.model` and `tokenizer.ggml.pre` name them.
#pragma once

#include "io/json.h"
#include "text/tokenizer/setting.h"

namespace flashmoon::text {

struct GgufKind {
  io::Json settings;  ///< As `settings_of` gives them.
  bool adds_bos;
  bool has_scores;  ///< In place of merges.
};

/// Refuses by name a kind that it does not know.
GgufKind read_gguf_kind(const Setting& metadata);

}  // namespace flashmoon::text
