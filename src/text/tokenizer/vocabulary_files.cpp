// vocab.json and merges.txt: what transformers' slow tokenizers saved in place of tokenizer.json.
#include <algorithm>

#include "io/diagnosis.h"
#include "io/utf8.h"
#include "text/tokenizer/presets.h"
#include "text/tokenizer/tokenizer_config.h"
#include "text/tokenizer/tokenizer_file.h"

namespace flashmoon::text {
namespace {

using io::Json;

/// The two files do not say how a text is cut into words; the tokenizer's class does.
Json settings_implied_by(const Setting& config) {
  const Setting name = config["tokenizer_class"];
  const bool add_prefix_space = config["add_prefix_space"].flag();
  if (is_of_class(config, "GPT2Tokenizer")) {
    return settings_of(ByteLevelPreset{.add_prefix_space = add_prefix_space});
  }
  if (!is_of_class(config, "Qwen2Tokenizer")) {
    name.refuse("but only Qwen2Tokenizer and GPT2Tokenizer can do without a tokenizer.json");
  }
  return settings_of(
      ByteLevelPreset{.pattern = kQwen2Pattern, .nfc = true, .add_prefix_space = add_prefix_space});
}

MergeList read_merges(std::string_view text) {
  io::refuse_lookalike(text, "merges.txt", "a list of merges");
  io::require_utf8(text, "merges.txt");
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  MergeList merges;
  for (int number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (line.empty() || line.starts_with("#version")) continue;
    require(std::ranges::count(line, ' ') == 1, "merges.txt: line ", number,
            " is not a pair of tokens");
    require(merges.size() < kMaxMerges, "merges.txt has more than ", kMaxMerges, " merges");
    merges.add_token(line.substr(0, line.find(' ')));
    merges.add_token(line.substr(line.find(' ') + 1));
  }
  return merges;
}

}  // namespace

TokenizerFile::TokenizerFile(std::string_view vocab_json, std::string_view merges_txt,
                             const Setting& config)
    : settings(settings_implied_by(config)),
      merges(read_merges(merges_txt)),
      is_framed_by_config(true) {
  const Json ids = io::parse_json(vocab_json, "vocab.json");
  require(ids.is_object(), "vocab.json is not a JSON object");
  for (const auto& [token, id] : ids.items()) {
    vocabulary.add(token, Setting(id, "an id", "vocab.json").token());
  }
}

}  // namespace flashmoon::text
