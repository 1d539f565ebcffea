// Builds a Tokenizer from all of a model's files, where the public constructor takes only one.
#pragma once

#include "flashmoon/tokenizer.h"
#include "text/tokenizer/tokenizer_config.h"
#include "text/tokenizer/tokenizer_file.h"

namespace flashmoon::detail {

struct TokenizerAccess {
  static Tokenizer make(text::TokenizerFile file, const text::TokenizerConfig& config);
};

}  // namespace flashmoon::detail
