// What transformers adds to tokenizer.json from tokenizer_config.json, and from the two files that
// its older versions wrote beside that.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/setting.h"

namespace flashmoon::text {

/// A token is written as its text, or as an object that has the text and flags.
Setting content_of(const Setting& token);

/// Whether tokenizer_config.json names this class of transformers, or its "Fast" twin.
bool is_of_class(const Setting& config, std::string_view name);

/// The tokens that are cut out of a text whole, whether or not tokenizer.json lists them.
struct DeclaredTokens {
  /// Those of `added_tokens_decoder`, by id. Their flags replace those in tokenizer.json.
  std::vector<Setting> described;
  /// Those of added_tokens.json by id, then `bos_token` and the like.
  std::vector<Setting> mentioned;
  /// The texts of `bos_token` and the like.
  std::set<std::string_view> special;
};

/// What it returns points into it.
class TokenizerConfig {
 public:
  explicit TokenizerConfig(std::string_view json);

  /// `added_tokens_decoder` took their place.
  bool needs_older_files() const { return !settings_.contains("added_tokens_decoder"); }
  void read_special_tokens_map(std::string_view json);
  void read_added_tokens(std::string_view json);
  /// chat_template.json, where the processor of a multimodal model used to keep the template.
  void read_processor_template(std::string_view json);
  /// config.json, whose `model_type` decides whether transformers heeds the tokenizer's class.
  void read_model_type(std::string_view json);

  /// Whether transformers' LlamaTokenizer would put its own steps in place of tokenizer.json's.
  bool has_llama_steps() const { return is_of_class(root(), "LlamaTokenizer") && heeds_class_; }

  /// tokenizer_config.json, with special_tokens_map.json written over it.
  Setting root() const { return Setting(settings_, "", "tokenizer_config.json"); }
  std::string merged_json() const { return settings_.dump(); }

  DeclaredTokens tokens() const;

 private:
  void merge(io::Json file);
  std::vector<Setting> special_tokens() const;

  io::Json settings_ = io::Json::object();
  /// The texts in added_tokens.json, by id.
  io::Json added_ = io::Json::array();
  bool heeds_class_ = true;
};

}  // namespace flashmoon::text
