#include "text/tokenizer/merges.h"

#include <bit>

#include "core/message.h"
#include "io/diagnosis.h"

namespace flashmoon::text {
namespace {

std::uint32_t hash_of_pair(Token left, Token right) {
  constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  const std::uint64_t mixed = (static_cast<std::uint64_t>(left) << 32 | right) * kGoldenRatio;
  return static_cast<std::uint32_t>((mixed ^ mixed >> 32) * kGoldenRatio >> 32);
}

/// Falls as the score rises: a float's bits are its sign and its magnitude.
std::uint32_t rank_of_score(float score) {
  const auto bits = std::bit_cast<std::uint32_t>(score == 0 ? 0.0F : score);
  return score < 0 ? bits : INT32_MAX - bits;
}

std::size_t byte_pair(char first, char second) {
  return static_cast<std::uint8_t>(first) << 8 | static_cast<std::uint8_t>(second);
}

}  // namespace

Merges::Merges(const Vocabulary& vocabulary, const MergeList& list, std::span<const float> scores)
    : vocabulary_(vocabulary) {
  index(list);
  ranks_by_result_.reserve(scores.size());
  for (const float score : scores) ranks_by_result_.push_back(rank_of_score(score));
  for (Token id = 0; id < vocabulary.id_limit(); ++id) {
    const std::string_view token = vocabulary.token(id);
    for (std::size_t at = 1; at < token.size(); ++at) {
      adjacent_bytes_[byte_pair(token[at - 1], token[at])] = true;
    }
  }
}

/// A pair that is listed twice has its later rank, as in the reference.
void Merges::index(const MergeList& list) {
  const Origin& origin = vocabulary_.origin();
  rules_.reserve(list.size());
  for (std::uint32_t rank = 0; rank < list.size(); ++rank) {
    const auto id = [&](std::string_view token) {
      if (const std::optional<Token> found = vocabulary_.find(token)) return *found;
      fail(origin.file, ": a token of ", origin.merges, '[', rank, "] is \"", io::excerpt(token),
           "\", which ", origin.tokens, " lacks");
    };
    const Rule rule{id(list.left(rank)), id(list.right(rank)), id(list.joined(rank))};
    rules_.push_back(rule);
    if (!ranks_.add(hash_of_pair(rule.left, rule.right), rank)) {
      origin.refuse_collisions(origin.merges);
    }
  }
}

Merge Merges::find(Token left, Token right, std::string& scratch) const {
  if (!ranks_by_result_.empty()) {
    scratch.assign(vocabulary_.token(left)).append(vocabulary_.token(right));
    const std::optional<Token> result = vocabulary_.find(scratch);
    return result ? Merge{ranks_by_result_[*result], *result} : Merge();
  }
  const auto rank = ranks_.find(hash_of_pair(left, right), [&](std::uint32_t candidate) {
    return rules_[candidate].left == left && rules_[candidate].right == right;
  });
  return rank ? Merge{*rank, rules_[*rank].result} : Merge();
}

bool Merges::may_join(Token left, Token right) const {
  const std::string_view before = vocabulary_.token(left);
  const std::string_view after = vocabulary_.token(right);
  return before.empty() || after.empty() || adjacent_bytes_[byte_pair(before.back(), after[0])];
}

}  // namespace flashmoon::text
