// Parses tokenizer.json without building a tree of its vocabulary and merges, which are nearly all
// of it and would take many times their size.
#pragma once

#include <string_view>
#include <vector>

#include "io/json.h"
#include "text/tokenizer/merges.h"
#include "text/tokenizer/setting.h"
#include "text/tokenizer/vocabulary.h"

namespace flashmoon::text {

struct TokenizerFile {
  /// Empty, for a reader of another format to fill.
  explicit TokenizerFile(Origin origin) : vocabulary(origin) {}
  explicit TokenizerFile(std::string_view json);
  /// The tokenizer.json that these files amount to. `config` is tokenizer_config.json.
  TokenizerFile(std::string_view vocab_json, std::string_view merges_txt, const Setting& config);

  io::Json settings;  ///< The whole file, with model.vocab and model.merges left empty.
  Vocabulary vocabulary;
  MergeList merges;
  std::vector<float> scores;  ///< By id. If there are any, they stand for the merges.
  /// Without a tokenizer.json, `add_bos_token` and `add_eos_token` stand for its post-processor.
  bool is_framed_by_config = false;
};

}  // namespace flashmoon::text
