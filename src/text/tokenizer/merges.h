// Which two tokens join into one, and how early.
#pragma once

#include <bitset>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/hash_index.h"
#include "text/tokenizer/vocabulary.h"

namespace flashmoon::text {

inline constexpr std::size_t kMaxMerges = 1 << 21;

/// Pairs of tokens, best first. They stay text because the file may list them before the
/// vocabulary.
struct MergeList {
  std::string text;
  std::vector<std::uint32_t> bounds{0};  ///< Of the tokens in `text`, two for each merge.

  void add_token(std::string_view token) {
    text += token;
    bounds.push_back(static_cast<std::uint32_t>(text.size()));
  }

  std::size_t size() const { return bounds.size() / 2; }
  std::string_view left(std::size_t merge) const { return between(2 * merge, 2 * merge + 1); }
  std::string_view right(std::size_t merge) const { return between(2 * merge + 1, 2 * merge + 2); }
  std::string_view joined(std::size_t merge) const { return between(2 * merge, 2 * merge + 2); }

 private:
  std::string_view between(std::size_t first, std::size_t last) const {
    return std::string_view(text).substr(bounds[first], bounds[last] - bounds[first]);
  }
};

struct Merge {
  static constexpr std::uint32_t kNever = UINT32_MAX;

  std::uint32_t rank = kNever;  ///< The least goes first, and of equals the leftmost.
  Token result = 0;
};

class Merges {
 public:
  /// With `scores`, by id, there is no list: as in SentencePiece, any two tokens join whose texts
  /// make a third, and the highest score goes first. The vocabulary must outlive this.
  Merges(const Vocabulary& vocabulary, const MergeList& list, std::span<const float> scores);

  /// `scratch` is only memory.
  Merge find(Token left, Token right, std::string& scratch) const;

  /// False only if no token spans the seam between these two, whatever else each has joined.
  bool may_join(Token left, Token right) const;

 private:
  struct Rule {
    Token left;
    Token right;
    Token result;
  };

  void index(const MergeList& list);

  const Vocabulary& vocabulary_;
  std::vector<Rule> rules_;  // By rank.
  HashIndex ranks_;
  std::vector<std::uint32_t> ranks_by_result_;  // From scores.
  std::bitset<1 << 16> adjacent_bytes_;         // The pairs that occur within a token.
};

}  // namespace flashmoon::text
