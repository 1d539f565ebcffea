// Sampling for many rows at once, each by a rule of its own. `Sample` and `Argmax` are one such
// row.
#pragma once

#include <functional>

#include "ops/operand.h"

namespace flashmoon::ops {

inline constexpr int64_t kMaxBiases = 1024;
inline constexpr int64_t kMaxAlternatives = 20;

/// How one row's token is chosen. gpu/rule.wgsl reads the same words.
struct SampleRule {
  /// The row of `tokens` and of `biases`. If it is negative, this row is padding.
  std::int32_t history = -1;
  /// The tokens before the one to choose, and those of them that are the prompt.
  std::int32_t position = 0;
  std::int32_t reply_start = 0;
  std::int32_t biases = 0;
  /// How many of the likeliest tokens to report.
  std::int32_t alternatives = 0;
  /// If not 0, the token that is at `position` already is reported, and none is chosen.
  std::int32_t is_given = 0;
  std::uint32_t seed = 0;
  std::int32_t top_k = 0;
  float temperature = 0;
  float top_p = 1;
  float min_p = 0;
  float repetition_penalty = 1;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  /// The row of `masks`, if it is not negative.
  std::int32_t mask = -1;

  static SampleRule of(const Sampling& sampling);

  bool has_penalty() const {
    return repetition_penalty != 1 || presence_penalty != 0 || frequency_penalty != 0;
  }
};

inline constexpr int64_t kRuleWords = sizeof(SampleRule) / 4;

/// What is added to one token's logit.
struct Bias {
  std::int32_t token;
  float value;
};

/// tokens[history][position] = choose(logits[row]), or -1 if the logits allow no choice. Each row
/// sees the tokens as they were before any was chosen.
struct SampleRows {
  Operand tokens;  ///< i32 [S,P]
  Operand logits;  ///< [R,V]
  Operand rules;   ///< i32 [R,kRuleWords]
  /// [R,W]: as much as fits of pairs (log-probability, token). The choice comes first, and then the
  /// alternatives, likeliest first. Where there is none, the token is -1.
  std::optional<Operand> report{};
  std::optional<Operand> biases{};   ///< i32 [S,2·B]: Bias after Bias, each for another token.
  std::optional<Operand> allowed{};  ///< boolean [V]
  std::optional<Operand> length{};   ///< i32 [1], which is added to each rule's position.
  /// i32 [M,mask_words(V)]. A row with a mask takes only the tokens whose bits are set in it.
  std::optional<Operand> masks{};
};

/// Token t has bit t % 32 of word t / 32.
constexpr int64_t mask_words(int64_t vocabulary) { return (vocabulary + 31) / 32; }

inline Sample as_sample(const Argmax& op) { return {op.out, op.x}; }

/// `rules` must come to hold `rule_of(op)`.
SampleRows as_rows(const Sample& op, const Operand& rules);
SampleRule rule_of(const Sample& op);

/// For an op on the host. The rule has `length` added.
SampleRule rule_at(const SampleRows& op, int64_t row);
std::span<std::int32_t> history_of(const SampleRows& op, const SampleRule& rule);
/// Empty if the row has none.
std::span<const std::uint32_t> mask_of(const SampleRows& op, const SampleRule& rule);
std::vector<Bias> biases_of(const SampleRows& op, const SampleRule& rule);

struct Choice {
  double logprob = 0;
  std::int32_t token = -1;
};

/// Writes each row's choice and alternatives to `tokens` and `report`, on the host.
void store_choices(const SampleRows& op, std::span<const std::vector<Choice>> rows);

/// Runs the op on the host through `run_rows`, and throws if that finds no token.
void run_as_rows(const Sample& op, const std::function<void(const SampleRows&)>& run_rows);

void check_sampling(const Sampling& sampling);

/// Adding this to each token's score and taking the largest draws from their softmax. A token's
/// noise does not depend on the others, so backends that round differently still nearly always
/// agree.
double gumbel_noise(const SampleRule& rule, int64_t token);

}  // namespace flashmoon::ops
