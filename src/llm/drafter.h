// Guesses a text's next tokens from an earlier place in it that ends the same way.
//
// A step checks a whole draft for little more than the cost of one token, since the weights are
// read once. Each row draws what it would have drawn alone, so a draft changes the speed and not
// the text.
#pragma once

#include <array>

#include "flashmoon/model.h"
#include "llm/batch.h"

namespace flashmoon::llm {

class Drafter {
 public:
  explicit Drafter(Speculation mode) : mode_(mode) {}

  /// Tells it of a text's latest token. It learns from its guess whether or not that was drafted,
  /// so it finds out for nothing when drafts would hit again.
  void follow(std::span<const Token> text);

  /// The chance that a draft's token at this index is right, if those before it are.
  double chance(int64_t index) const;

  /// For the text that it last followed. Only if `chance(0)` is not 0.
  std::vector<Token> draft(std::span<const Token> text, int64_t length) const;

 private:
  void search(std::span<const Token> text);
  void resume_near_break(std::span<const Token> text);

  Speculation mode_;
  /// The text's last `matched_` tokens also come just before the one at `source_`.
  int64_t source_ = 0;
  int64_t matched_ = 0;
  /// Where the last copy of some length broke off. After an edit, the text may take it up again.
  std::optional<int64_t> break_;
  /// How often guesses have hit of late, after matches of 1, 2, 3, 4 to 7, 8 to 15, and more
  /// tokens.
  std::array<double, 6> hits_{0.3, 0.3, 0.45, 0.65, 0.8, 0.9};
};

/// What a step costs, where one of a single row costs 1.
struct StepCost {
  double each_further_row = 0;
  /// No step can be queued behind one that has drafts, so a GPU then waits for the host.
  double drafting = 0;
  /// Several rows are computed in groups of this many, and a part of one costs as much.
  int64_t group_rows = 1;

  double of(int64_t rows) const {
    return rows == 1 ? 1
                     : 1 + each_further_row * static_cast<double>(round_up(rows, group_rows) -
                                                                  ceil_div(group_rows + 1, 2));
  }
};

/// A sequence that is about to write, and the most tokens that it could use a draft of.
struct DraftOffer {
  const Drafter* drafter;
  int64_t most;
};

/// The lengths, often all 0, that give the most tokens for the cost within `rows` in all.
std::vector<int64_t> choose_draft_lengths(std::span<const DraftOffer> offers, const StepCost& cost,
                                          int64_t rows);

}  // namespace flashmoon::llm
