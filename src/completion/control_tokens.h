// The tokens that give a conversation its structure, which a request's text must not turn into.
#pragma once

#include <bitset>
#include <span>

#include "completion/json.h"
#include "flashmoon/tokenizer.h"

namespace flashmoon::completion {

class ControlTokens {
 public:
  /// The special tokens, and the added ones that are among `markers` or in a template's source.
  ControlTokens(const Tokenizer& tokenizer, std::span<const std::string_view> markers,
                std::string_view template_source);

  /// In order.
  std::span<const Token> ids() const { return ids_; }

  /// With the marks of text/mark.h in all its strings and keys.
  Json marked(const Json& value) const;

 private:
  std::string marked_text(std::string_view text) const;

  std::vector<Token> ids_;
  /// The first bytes of the characters that get a mark.
  std::bitset<256> signs_;
};

}  // namespace flashmoon::completion
