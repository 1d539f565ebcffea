#include "text/tokenizer/tokenizer_config.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>

#include "io/diagnosis.h"

namespace flashmoon::text {
namespace {

using io::Json;

constexpr const char* kExtra = "extra_special_tokens";
constexpr std::array kTypesThatIgnoreTheClass{"ministral", "ministral3", "mistral", "mistral3",
                                              "phi3"};

Json parse_object(std::string_view json, const char* file) {
  Json object = io::parse_json(json, file);
  require(object.is_object(), file, " is not a JSON object");
  return object;
}

bool is_token(const Json& value) {
  return value.is_string() || io::member(value, "content").is_string();
}

}  // namespace

Setting content_of(const Setting& token) { return token.is_text() ? token : token["content"]; }

bool is_of_class(const Setting& config, std::string_view name) {
  return config["tokenizer_class"].is(name) || config["tokenizer_class"].is(concat(name, "Fast"));
}

TokenizerConfig::TokenizerConfig(std::string_view json) {
  merge(parse_object(json, "tokenizer_config.json"));
}

void TokenizerConfig::read_special_tokens_map(std::string_view json) {
  merge(parse_object(json, "special_tokens_map.json"));
}

void TokenizerConfig::read_added_tokens(std::string_view json) {
  constexpr const char* kFile = "added_tokens.json";
  const Json ids = parse_object(json, kFile);
  std::map<Token, std::string> by_id;
  for (const auto& [content, id] : ids.items()) {
    by_id[Setting(id, io::excerpt(content), kFile).token()] = content;
  }
  for (const auto& [id, content] : by_id) added_.push_back(content);
}

void TokenizerConfig::read_processor_template(std::string_view json) {
  settings_["chat_template"] = parse_object(json, "chat_template.json")["chat_template"];
}

void TokenizerConfig::read_model_type(std::string_view json) {
  const Json type = parse_object(json, "config.json")["model_type"];
  heeds_class_ = std::ranges::none_of(kTypesThatIgnoreTheClass,
                                      [&](const char* listed) { return type == listed; });
}

/// Leaves the tokens that have names at the top, where templates find them, and the rest in a list.
void TokenizerConfig::merge(Json file) {
  if (file[kExtra].is_object()) file.update(std::exchange(file[kExtra], nullptr));
  Json& extra = settings_[kExtra];
  // This is the list's older name.
  if (extra.empty() && file[kExtra].empty()) file[kExtra] = file["additional_special_tokens"];
  for (const Json& token : file[kExtra]) extra.push_back(token);
  file.erase(kExtra);
  settings_.update(file);
}

/// In the order in which transformers gives ids to those that have none.
std::vector<Setting> TokenizerConfig::special_tokens() const {
  std::vector<Setting> tokens;
  for (const char* key : {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token",
                          "cls_token", "mask_token"}) {
    if (!root()[key].is_null()) tokens.push_back(root()[key]);
  }
  for (const auto& [key, value] : settings_.items()) {
    if (key.ends_with("_token") && is_token(value)) tokens.push_back(root()[key]);
  }
  if (const Setting extra = root()[kExtra]; !extra.is_null()) {
    for (const Setting& token : extra.items()) tokens.push_back(token);
  }
  return tokens;
}

DeclaredTokens TokenizerConfig::tokens() const {
  const Setting decoder = root()["added_tokens_decoder"];
  std::map<Token, Setting> by_id;
  for (const auto& entry : io::member(settings_, "added_tokens_decoder").items()) {
    const std::string& key = entry.key();
    Token id = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (error != std::errc() || end != key.data() + key.size()) {
      decoder[key].refuse("but its key is not an id");
    }
    by_id.insert_or_assign(id, decoder[key]);
  }

  DeclaredTokens tokens;
  for (const auto& [id, token] : by_id) tokens.described.push_back(token);
  tokens.mentioned = Setting(added_, "", "added_tokens.json").items();
  for (const Setting& token : special_tokens()) {
    tokens.mentioned.push_back(token);
    tokens.special.insert(content_of(token).text());
  }
  return tokens;
}

}  // namespace flashmoon::text
