// Tokens such as <|im_end|>, which are cut out of the text whole and never reach BPE.
#pragma once

#include <bitset>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/tokenizer_config.h"
#include "text/tokenizer/unicode.h"
#include "text/tokenizer/vocabulary.h"

namespace flashmoon::text {

struct AddedToken {
  std::string content;
  Token id;
  bool special;      ///< Decoding may skip it.
  bool normalized;   ///< Sought after normalisation, not before.
  bool single_word;  ///< Not next to a word character.
  bool lstrip;       ///< Swallows the white space before it.
  bool rstrip;       ///< Swallows the white space after it.
};

/// Those that tokenizer.json lists, then those that the other files declare. Like the reference,
/// this ignores the ids in the files: a token has its id in the vocabulary, or else the next free
/// one after the vocabulary's.
std::vector<AddedToken> read_added_tokens(const Setting& list, const DeclaredTokens& declared,
                                          const Vocabulary& vocabulary);

/// For a text with the marks of text/mark.h, the tokens that cannot span one, in order.
using ControlTokens = std::optional<std::span<const Token>>;

class AddedTokenFinder {
 public:
  AddedTokenFinder() = default;
  explicit AddedTokenFinder(std::vector<AddedToken> tokens);

  /// From left to right, appends each longest token to `ids` and visits the text between them.
  void split(std::string_view text, const ControlTokens& control, std::vector<Token>& ids,
             const TextVisitor& visit) const;

  bool is_empty() const { return tokens_.empty(); }

 private:
  struct Match {
    const AddedToken* token = nullptr;
    std::size_t bytes = 0;
  };
  Match longest_prefix(std::string_view text, const ControlTokens& control) const;

  std::vector<AddedToken> tokens_;  // Sorted by content.
  std::bitset<256> first_bytes_;
};

}  // namespace flashmoon::text
