// Parses tokenizer.json without building a tree of its vocabulary and merges, which are nearly all
// of it and would take many times their size.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "io/json.h"
#include "text/tokenizer/setting.h"
#include "text/tokenizer/vocabulary.h"

namespace flashmoon::text {

inline constexpr std::size_t kMaxMerges = 1 << 21;

/// Pairs of tokens, best first. They stay text because the file may list them before the
/// vocabulary.
struct MergeList {
  std::string text;
  std::vector<std::uint32_t> bounds{0};  ///< Of the tokens in `text`, two for each merge.

  void add_token(std::string_view token) {
    text += token;
    bounds.push_back(static_cast<std::uint32_t>(text.size()));
  }

  std::size_t size() const { return bounds.size() / 2; }
  std::string_view token(std::size_t merge, int side) const {
    const std::size_t index = 2 * merge + side;
    return std::string_view(text).substr(bounds[index], bounds[index + 1] - bounds[index]);
  }
};

struct TokenizerFile {
  explicit TokenizerFile(std::string_view json);
  /// The tokenizer.json that these files amount to. `config` is tokenizer_config.json.
  TokenizerFile(std::string_view vocab_json, std::string_view merges_txt, const Setting& config);

  io::Json settings;  ///< The whole file, with model.vocab and model.merges left empty.
  Vocabulary vocabulary;
  MergeList merges;
  /// Without a tokenizer.json, `add_bos_token` and `add_eos_token` stand for its post-processor.
  bool is_framed_by_config = false;
};

}  // namespace flashmoon::text
