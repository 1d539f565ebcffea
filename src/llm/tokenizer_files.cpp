#include "llm/tokenizer_files.h"

#include "text/tokenizer/access.h"

namespace flashmoon::llm {
namespace {

Async<text::TokenizerConfig> read_config(const Sources& files) {
  const auto json = co_await read_optional_text(files, "tokenizer_config.json");
  text::TokenizerConfig config(json.value_or("{}"));
  if (config.needs_older_files()) {
    const auto special = co_await read_optional_text(files, "special_tokens_map.json");
    if (special) config.read_special_tokens_map(*special);
    const auto added = co_await read_optional_text(files, "added_tokens.json");
    if (added) config.read_added_tokens(*added);
  }
  co_return config;
}

}  // namespace

Async<TokenizerFiles> TokenizerFiles::open(const Sources& files, const Warn& warn) {
  TokenizerFiles found;
  found.vocabulary_.name = "tokenizer.json";
  found.vocabulary_.file = co_await files("tokenizer.json", false);
  if (!found.vocabulary_.file) {
    const NamedFile vocabulary{"vocab.json", co_await files("vocab.json", false)};
    if (vocabulary.file) {
      const NamedFile merges{"merges.txt", co_await open_required(files, "merges.txt")};
      found.vocabulary_ = vocabulary;
      found.merges_ = merges;
    } else {
      found.vocabulary_.file = co_await open_required(files, "tokenizer.json");
    }
  }
  found.config_ = std::make_shared<const text::TokenizerConfig>(co_await read_config(files));
  found.jinja_ = co_await read_optional_text(files, "chat_template.jinja");
  if (found.config_->root()["sanitize_control_tokens"].is(true)) {
    warn("tokenizer_config.json: sanitize_control_tokens is not supported, and is ignored");
  }
  co_return found;
}

Async<Tokenizer> TokenizerFiles::read_tokenizer() const {
  using detail::TokenizerAccess;
  const std::string vocabulary = co_await vocabulary_.text();
  if (!merges_) co_return TokenizerAccess::make(text::TokenizerFile(vocabulary), *config_);
  const std::string merges = co_await merges_->text();
  co_return TokenizerAccess::make(text::TokenizerFile(vocabulary, merges, config_->root()),
                                  *config_);
}

std::variant<text::ChatTemplate, Error> TokenizerFiles::chat_template() const {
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
  const TokenizerFiles found = co_await TokenizerFiles::open(files);
  co_return co_await found.read_tokenizer();
}

}  // namespace flashmoon::llm
