#include "llm/tokenizer_files.h"

#include "llm/gguf_set.h"
#include "text/tokenizer/access.h"
#include "text/tokenizer/gguf_tokenizer.h"

namespace flashmoon::llm {
namespace {

/// It opens each further file only if that could matter.
Async<text::TokenizerConfig> read_config(const Sources& files, bool has_jinja) {
  const auto json = co_await read_optional_text(files, "tokenizer_config.json");
  text::TokenizerConfig config(json.value_or("{}"));
  if (config.needs_older_files()) {
    const auto special = co_await read_optional_text(files, "special_tokens_map.json");
    if (special) config.read_special_tokens_map(*special);
    const auto added = co_await read_optional_text(files, "added_tokens.json");
    if (added) config.read_added_tokens(*added);
  }
  if (!has_jinja && config.root()["chat_template"].is_null() &&
      !config.root()["processor_class"].is_null()) {
    const auto processor = co_await read_optional_text(files, "chat_template.json");
    if (processor) config.read_processor_template(*processor);
  }
  if (config.has_llama_steps()) {
    const auto model = co_await read_optional_text(files, "config.json");
    if (model) config.read_model_type(*model);
  }
  co_return config;
}

}  // namespace

Async<TokenizerFiles> TokenizerFiles::open(const Sources& files, const Warn& warn) {
  TokenizerFiles found;
  found.vocabulary_.name = "tokenizer.json";
  found.vocabulary_.file = co_await files("tokenizer.json", false);
  if (!found.vocabulary_.file) {
    NamedFile vocabulary{"vocab.json", nullptr};
    vocabulary.file = co_await files(vocabulary.name, false);
    if (vocabulary.file) {
      NamedFile merges{"merges.txt", nullptr};
      merges.file = co_await open_required(files, merges.name);
      found.vocabulary_ = vocabulary;
      found.merges_ = merges;
    } else {
      found.vocabulary_.file = co_await open_required(files, "tokenizer.json");
    }
  }
  found.jinja_ = co_await read_optional_text(files, "chat_template.jinja");
  found.config_ = std::make_shared<const text::TokenizerConfig>(
      co_await read_config(files, found.jinja_.has_value()));
  if (found.config_->root()["sanitize_control_tokens"].is(true)) {
    warn("tokenizer_config.json: sanitize_control_tokens is not supported, and is ignored");
  }
  co_return found;
}

TokenizerFiles TokenizerFiles::of_gguf(const io::Json& metadata, const Warn& warn) {
  text::GgufTokenizer gguf = text::read_gguf_tokenizer(metadata, warn);
  TokenizerFiles found;
  found.config_ = std::make_shared<const text::TokenizerConfig>(gguf.config_json);
  found.jinja_ = std::move(gguf.chat_template);
  found.built_ = std::move(gguf.tokenizer);
  found.end_tokens_ = std::move(gguf.end_tokens);
  return found;
}

Async<Tokenizer> TokenizerFiles::read_tokenizer() const {
  using detail::TokenizerAccess;
  if (built_) co_return *built_;
  const std::string vocabulary = co_await vocabulary_.text();
  if (!merges_) co_return TokenizerAccess::make(text::TokenizerFile(vocabulary), *config_);
  const std::string merges = co_await merges_->text();
  co_return TokenizerAccess::make(text::TokenizerFile(vocabulary, merges, config_->root()),
                                  *config_);
}

std::variant<text::ChatTemplate, Error> TokenizerFiles::chat_template() const {
  if (built_ && !jinja_) return Error("the model has no chat template, in tokenizer.chat_template");
  try {
    return text::ChatTemplate(config_->merged_json(), jinja_);
  } catch (const Error& error) {
    return error;
  }
}

std::optional<Token> TokenizerFiles::end_token(const Tokenizer& tokenizer) const {
  const text::Setting token = config_->root()["eos_token"];
  return token.is_null() ? std::nullopt : tokenizer.find(text::content_of(token).text());
}

Async<Tokenizer> read_tokenizer(const Sources& files) {
  const std::shared_ptr<const GgufSet> set = co_await open_gguf_set(files);
  if (set)
    co_return co_await TokenizerFiles::of_gguf(set->front().header.metadata()).read_tokenizer();
  const TokenizerFiles found = co_await TokenizerFiles::open(files);
  co_return co_await found.read_tokenizer();
}

}  // namespace flashmoon::llm
