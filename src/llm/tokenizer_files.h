// Finds the files that make up a model's tokenizer and chat template.
#pragma once

#include <variant>
#include <vector>

#include "flashmoon/error.h"
#include "flashmoon/tokenizer.h"
#include "io/json.h"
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
  /// From a GGUF header's metadata, which it does not keep. It builds the tokenizer at once.
  static TokenizerFiles of_gguf(const io::Json& metadata, const Warn& warn = ignore_warning);

  Async<Tokenizer> read_tokenizer() const;
  /// Raw generation needs no template, so a missing or bad one is an error only for a Chat.
  std::variant<text::ChatTemplate, Error> chat_template() const;
  /// The id of `eos_token`.
  std::optional<Token> end_token(const Tokenizer& tokenizer) const;
  /// Of a GGUF file: all that end a reply. A folder has these in generation_config.json.
  const std::vector<Token>& end_tokens() const { return end_tokens_; }

 private:
  std::shared_ptr<const text::TokenizerConfig> config_;
  std::optional<std::string> jinja_;
  /// tokenizer.json, or else vocab.json with merges.txt.
  NamedFile vocabulary_;
  std::optional<NamedFile> merges_;
  /// In their place, of a GGUF file.
  std::optional<Tokenizer> built_;
  std::vector<Token> end_tokens_;
};

Async<Tokenizer> read_tokenizer(const Sources& files);

}  // namespace flashmoon::llm
