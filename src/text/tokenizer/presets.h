// The settings of a tokenizer.json, for files that only name a kind of tokenizer.
#pragma once

#include <string_view>

#include "io/json.h"
#include "text/tokenizer/setting.h"

namespace flashmoon::text {

inline constexpr std::string_view kQwen2Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";

struct ByteLevelPreset {
  std::string_view pattern{};  ///< GPT-2's if it is empty.
  bool single_digits = false;  ///< They are cut out first.
  bool nfc = false;
  bool ignore_merges = false;
  bool add_prefix_space = false;
};

/// A space is ▁, and a character that has no token falls back to its bytes.
struct SentencePiecePreset {
  /// Metaspace's. Without one, a normalizer puts a space before every piece of text between added
  /// tokens, even if it starts with one, as SentencePiece itself does.
  io::Json prepend_scheme;
};

/// All but the added tokens and the post-processor.
io::Json settings_of(const ByteLevelPreset& preset);
io::Json settings_of(const SentencePiecePreset& preset);

/// Replaces a tokenizer.json's steps as transformers' LlamaTokenizer does, by `legacy` and
/// `add_prefix_space` in `config`. A byte-level one is left alone.
void take_llama_steps(io::Json& settings, const Setting& config);

}  // namespace flashmoon::text
