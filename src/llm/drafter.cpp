#include "llm/drafter.h"

#include <algorithm>
#include <bit>

namespace flashmoon::llm {
namespace {

// A shorter match counts only just after the place where a copy of at least this length broke off.
constexpr int64_t kShortestMatch = 2;
constexpr int64_t kShortestCopy = 4;
constexpr int64_t kLongestEdit = 8;
// A longer match says no more.
constexpr int64_t kLongestMatch = 16;
constexpr int64_t kLongestDraft = 15;
// The weight of the latest guess in a rate of hits.
constexpr double kLearningRate = 0.1;

std::size_t class_of(int64_t matched) {
  if (matched <= 3) return matched - 1;
  return std::bit_width(static_cast<std::uint64_t>(std::min(matched, kLongestMatch)));
}

}  // namespace

void Drafter::follow(std::span<const Token> text) {
  if (mode_ == Speculation::off) return;
  const bool has_guessed = matched_ > 0;
  const bool has_hit = has_guessed && text[source_] == text.back();
  if (has_guessed && mode_ == Speculation::automatic) {
    double& hits = hits_[class_of(matched_)];
    hits += kLearningRate * ((has_hit ? 1 : 0) - hits);
  }
  if (has_hit) {
    ++source_;
    ++matched_;
    return;
  }
  if (matched_ >= kShortestCopy) break_ = source_;
  search(text);
  if (matched_ < kShortestMatch) resume_near_break(text);
}

void Drafter::resume_near_break(std::span<const Token> text) {
  matched_ = 0;
  if (!break_) return;
  for (int64_t at = *break_; at < std::min<int64_t>(*break_ + kLongestEdit, std::ssize(text) - 1);
       ++at) {
    if (text[at] != text.back()) continue;
    std::tie(source_, matched_) = std::pair(at + 1, 1);
    return;
  }
}

/// The longest match, and of those the latest. One pass is far quicker than a step, so there is no
/// index to build for a long prompt.
void Drafter::search(std::span<const Token> text) {
  const int64_t size = std::ssize(text);
  matched_ = 0;
  for (int64_t end = size - 1; end > matched_ && matched_ < kLongestMatch; --end) {
    int64_t length = 0;
    while (length < std::min(end, kLongestMatch) &&
           text[end - 1 - length] == text[size - 1 - length]) {
      ++length;
    }
    if (length > matched_) std::tie(source_, matched_) = std::pair(end, length);
  }
}

double Drafter::chance(int64_t index) const {
  return matched_ == 0 || index >= kLongestDraft ? 0 : hits_[class_of(matched_ + index)];
}

std::vector<Token> Drafter::draft(std::span<const Token> text, int64_t length) const {
  // A draft that runs past the text's end goes on to copy itself.
  const std::span<const Token> period = text.subspan(source_);
  std::vector<Token> tokens(length);
  for (int64_t index = 0; index < length; ++index) tokens[index] = period[index % period.size()];
  return tokens;
}

std::vector<int64_t> choose_draft_lengths(std::span<const DraftOffer> offers, const StepCost& cost,
                                          int64_t rows) {
  std::vector<int64_t> lengths(offers.size());
  // The chance that each draft's next token would be accepted.
  std::vector<double> gains;
  gains.reserve(offers.size());
  for (const auto& [drafter, most] : offers) gains.push_back(most > 0 ? drafter->chance(0) : 0);

  // Rows are added in the order of their gains, and the best point on the way is kept.
  std::vector<int64_t> best = lengths;
  auto tokens = static_cast<double>(offers.size());
  double best_rate = tokens / cost.of(std::ssize(offers));
  for (int64_t used = std::ssize(offers) + 1; used <= rows; ++used) {
    const auto next = std::ranges::max_element(gains) - gains.begin();
    if (gains[next] == 0) break;
    tokens += gains[next];
    const auto& [drafter, most] = offers[next];
    ++lengths[next];
    gains[next] *= lengths[next] < most ? drafter->chance(lengths[next]) : 0;
    if (const double rate = tokens / (cost.of(used) + cost.drafting); rate > best_rate) {
      std::tie(best_rate, best) = std::tie(rate, lengths);
    }
  }
  return best;
}

}  // namespace flashmoon::llm
