// Byte-pair encoding of one word.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/merges.h"
#include "text/tokenizer/setting.h"
#include "text/tokenizer/tokenizer_file.h"
#include "text/tokenizer/vocabulary.h"

namespace flashmoon::text {

/// A word starts as its letters: its bytes if the tokenizer is byte-level, or else its characters.
class Bpe {
 public:
  /// Memory that one word leaves to the next.
  struct Scratch {
    /// A link in a chain of tokens.
    struct Symbol {
      Token id;
      std::uint32_t previous;
      std::uint32_t next;
      Merge merge;  ///< With the next.
    };
    std::vector<Symbol> symbols;
    std::vector<std::uint64_t> candidates;  ///< A heap of (rank, left symbol), least first.
    std::string text;
  };

  /// Takes the file's vocabulary.
  Bpe(const Setting& model, TokenizerFile& file, bool is_byte_level);
  Bpe(const Bpe&) = delete;

  const Vocabulary& vocabulary() const { return vocabulary_; }

  /// Appends to `ids`. Without a pre-tokenizer a whole text is one word, so it is merged in runs,
  /// which end where no token could span two letters. A run of n letters takes O(n log n).
  void encode(std::string_view word, Scratch& scratch, std::vector<Token>& ids) const;

 private:
  void for_each_letter(std::string_view word, const auto& visit) const;
  Token unknown() const;
  /// Appends the run's tokens to `ids`, and leaves it empty.
  void merge_run(Scratch& scratch, std::vector<Token>& ids) const;

  Vocabulary vocabulary_;
  bool is_byte_level_;
  bool ignore_merges_;  // For words that are tokens themselves.
  bool fuse_unknown_;
  std::optional<std::string> unknown_;
  std::array<std::optional<Token>, 256> one_byte_letters_;
  std::array<std::optional<Token>, 256> fallback_bytes_;  // None without `byte_fallback`.
  Merges merges_;
};

}  // namespace flashmoon::text
