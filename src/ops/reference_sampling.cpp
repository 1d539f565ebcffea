// Sampling in f64.
#include <map>

#include "ops/reference.h"

namespace flashmoon::ops {
namespace {

/// The lowest score that top-k and then top-p keep. Tokens that tie with it are all kept.
double cutoff(Row scores, const SampleRule& rule) {
  std::ranges::sort(scores, std::greater());
  if (rule.top_k > 0 && rule.top_k < std::ssize(scores)) {
    std::erase_if(scores, [kth = scores[rule.top_k - 1]](double score) { return score < kth; });
  }
  const auto mass = [&](double score) { return std::exp((score - scores[0]) / rule.temperature); };
  double total = 0;
  for (const double score : scores) total += mass(score);
  double reached = 0;
  for (const double score : scores) {
    reached += mass(score);
    if (rule.top_p < 1 && reached >= rule.top_p * total) return score;
  }
  return scores.back();
}

Row scores_of(const SampleRows& op, const SampleRule& rule, Row scores) {
  for (const Bias& bias : biases_of(op, rule)) scores[bias.token] += bias.value;
  std::map<std::int32_t, int> times_in_reply;
  for (int64_t position = 0; rule.has_penalty() && position < rule.position; ++position) {
    times_in_reply[history_of(op, rule)[position]] += position >= rule.reply_start ? 1 : 0;
  }
  for (const auto& [token, times] : times_in_reply) {
    double& score = scores[token];
    score = score < 0 ? score * rule.repetition_penalty : score / rule.repetition_penalty;
    if (times > 0) score -= rule.presence_penalty + times * double{rule.frequency_penalty};
  }
  for (std::size_t token = 0; op.allowed && token < scores.size(); ++token) {
    if (flags(*op.allowed)[token] == 0) scores[token] = -HUGE_VAL;
  }
  const std::span<const std::uint32_t> mask = mask_of(op, rule);
  for (std::size_t token = 0; !mask.empty() && token < scores.size(); ++token) {
    if ((mask[token / 32] >> token % 32 & 1) == 0) scores[token] = -HUGE_VAL;
  }
  return scores;
}

std::int32_t drawn_from(Row scores, const SampleRule& rule) {
  const double best = std::ranges::max(scores);
  if (best == -HUGE_VAL) return -1;
  if (rule.temperature > 0) {
    const double least = cutoff(scores, rule);
    for (int64_t token = 0; token < std::ssize(scores); ++token) {
      const double behind = (scores[token] - best) / rule.temperature;
      const bool is_kept = scores[token] >= least && std::exp(behind) >= rule.min_p;
      scores[token] = is_kept ? behind + gumbel_noise(rule, token) : -HUGE_VAL;
    }
  }
  return static_cast<std::int32_t>(std::ranges::max_element(scores) - scores.begin());
}

std::vector<Choice> choices_of(const SampleRows& op, const SampleRule& rule, const Row& logits) {
  const double top = std::ranges::max(logits);
  double sum = 0;
  for (const double logit : logits) sum += std::exp(logit - top);
  if (!std::isfinite(sum)) return {{}};
  const std::int32_t chosen = rule.is_given != 0 ? history_of(op, rule).back()
                                                 : drawn_from(scores_of(op, rule, logits), rule);
  if (chosen < 0) return {{}};
  std::vector<Choice> choices{{logits[chosen] - top - std::log(sum), chosen}};
  for (std::int32_t token = 0; rule.alternatives > 0 && token < std::ssize(logits); ++token) {
    if (logits[token] > -HUGE_VAL) choices.push_back({logits[token] - top - std::log(sum), token});
  }
  std::ranges::stable_sort(std::span(choices).subspan(1), std::greater(), &Choice::logprob);
  return choices;
}

}  // namespace

void define(const SampleRows& op) {
  std::vector<std::vector<Choice>> rows(op.logits.shape[0]);
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    const SampleRule rule = rule_at(op, row);
    if (rule.history >= 0) rows[row] = choices_of(op, rule, read(row_view(op.logits, row)));
  }
  store_choices(op, rows);
}

}  // namespace flashmoon::ops
