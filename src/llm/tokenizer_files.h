// Finds the files that make up a model's tokenizer and chat template.
#pragma once

#include <variant>

#include "flashmoon/error.h"
#include "flashmoon/tokenizer.h"
#include "llm/source.h"
#include "text/template/chat_template.h"

namespace flashmoon::text {
class TokenizerConfig;
}

namespace flashmoon::llm {

class TokenizerFiles {
 public:
  /// Throws if the model has no tokenizer. The vocabulary, which is large, is not read yet.
  static Async<TokenizerFiles> open(const Sources& files, const Warn& warn = ignore_warning);

  Async<Tokenizer> read_tokenizer() const;
  /// Raw generation needs no template, so a missing or bad one is an error only for a Chat.
  std::variant<text::ChatTemplate, Error> chat_template() const;
  /// The id of `eos_token`.
  std::optional<Token> end_token(const Tokenizer& tokenizer) const;

 private:
  std::shared_ptr<const text::TokenizerConfig> config_;
  std::optional<std::string> jinja_;
  /// tokenizer.json, or else vocab.json with merges.txt.
  NamedFile vocabulary_;
  std::optional<NamedFile> merges_;
};

Async<Tokenizer> read_tokenizer(const Sources& files);

}  // namespace flashmoon::llm
