// Byte-pair encoding of one word.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/tokenizer/setting.h"
#include "text/tokenizer/tokenizer_file.h"
#include "text/tokenizer/vocabulary.h"

namespace flashmoon::text {

class Bpe {
 public:
  /// Memory that one word leaves to the next.
  struct Scratch {
    /// A link in the word's chain of tokens. The chain ends in a symbol that merges with nothing.
    struct Symbol {
      Token id;
      std::uint32_t previous;
      std::uint32_t next;
    };
    std::vector<Symbol> symbols;
    std::vector<std::uint64_t> candidates;  ///< A heap of (rank, left symbol), least first.
  };

  Bpe(const Setting& model, Vocabulary vocabulary, const MergeList& merges);

  const Vocabulary& vocabulary() const { return vocabulary_; }

  /// Appends to `ids`, in O(n log n) for a word of n bytes.
  void encode(std::string_view word, Scratch& scratch, std::vector<Token>& ids) const;

 private:
  struct Merge {
    Token left;
    Token right;
    Token result;
  };

  void apply_merges(Scratch& scratch) const;

  Vocabulary vocabulary_;
  bool ignore_merges_;  // For words that are tokens themselves.
  std::array<std::optional<Token>, 256> byte_tokens_;
  std::vector<Merge> merges_;                               // By rank.
  std::unordered_map<std::uint64_t, std::uint32_t> ranks_;  // By (left, right).
};

}  // namespace flashmoon::text
