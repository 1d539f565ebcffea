// Sampling on the CPU. Vector passes over the vocabulary leave few enough candidates to sort.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/sample.cpp"
#include <hwy/foreach_target.h>

#include <functional>

#include "ops/cpu/maths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::ops::HWY_NAMESPACE {
namespace {

// Gumbel noise from 32 bits lies between -3.2 and 22.9, so a token this far behind cannot win.
constexpr double kNoiseRange = 27;

/// Whole vectors, padded with -inf.
using Scores = std::span<float>;

float max_of(Scores scores) {
  Vec max = splat(-kInfinity);
  for (std::size_t i = 0; i < scores.size(); i += kLanes) max = hn::Max(max, load(&scores[i]));
  return hn::ReduceMax(kFloats, max);
}

/// The sum of e^((score - top) · sharpness) over the scores from `least` up.
double mass_of(Scores scores, float top, float sharpness, float least = -kInfinity) {
  constexpr std::size_t kBlock = 1024;
  double total = 0;
  for (std::size_t first = 0; first < scores.size(); first += kBlock) {
    Vec sum = splat(0);
    for (std::size_t i = first; i < std::min(first + kBlock, scores.size()); i += kLanes) {
      const Vec score = load(&scores[i]);
      const Vec mass = exp_nonpositive(hn::Mul(hn::Sub(score, splat(top)), splat(sharpness)));
      sum = hn::Add(sum, hn::IfThenZeroElse(hn::Lt(score, splat(least)), mass));
    }
    total += hn::ReduceSum(kFloats, sum);
  }
  return total;
}

/// Calls `visit(token)`, in order, for the scores from `least` up. It may raise `least`.
void for_each_from(Scores scores, const float& least, const auto& visit) {
  for (std::size_t first = 0; first < scores.size(); first += kLanes) {
    if (hn::AllFalse(kFloats, hn::Ge(load(&scores[first]), splat(least)))) continue;
    for (std::size_t token = first; token < first + kLanes; ++token) {
      if (scores[token] >= least) visit(token);
    }
  }
}

float kth_largest(Scores scores, int k) {
  std::vector<float> heap(k, kLowest);
  float least = kLowest;
  for_each_from(scores, least, [&](std::size_t token) {
    std::ranges::pop_heap(heap, std::greater());
    heap.back() = scores[token];
    std::ranges::push_heap(heap, std::greater());
    least = heap.front();
  });
  return least;
}

/// The lowest of the scores from `least` up that top-p keeps.
float nucleus_edge(Scores scores, float top, float least, const SampleRule& rule) {
  const float sharpness = 1 / rule.temperature;
  const double total = mass_of(scores, top, sharpness, least);
  // All the tokens below this weigh less than top-p discards.
  const double negligible = total * (1 - rule.top_p) / static_cast<double>(scores.size());
  least = std::clamp(static_cast<float>(top + std::log(negligible) / sharpness), least, top);
  std::vector<float> candidates;
  for_each_from(scores, least, [&](std::size_t token) { candidates.push_back(scores[token]); });
  std::ranges::sort(candidates, std::greater());
  double reached = 0;
  for (const float score : candidates) {
    reached += std::exp(double{score - top} * sharpness);
    if (reached >= rule.top_p * total) return score;
  }
  return least;
}

std::int32_t choose(Scores scores, int64_t vocabulary, const SampleRule& rule) {
  const float top = max_of(scores);
  if (top == -kInfinity) return -1;
  const double temperature = rule.temperature;
  float least = top;
  if (temperature > 0) {
    least = rule.top_k > 0 && rule.top_k < vocabulary ? kth_largest(scores, rule.top_k) : kLowest;
    if (rule.top_p < 1) least = nucleus_edge(scores, top, least, rule);
    const double reach = std::min(kNoiseRange, -std::log(double{rule.min_p}));
    least = std::max(least, static_cast<float>(top - reach * temperature));
  }
  std::size_t chosen = 0;
  double best = -HUGE_VAL;
  for_each_from(scores, least, [&](std::size_t token) {
    const double draw = temperature > 0 ? (scores[token] - top) / temperature +
                                              gumbel_noise(rule, static_cast<int64_t>(token))
                                        : 0;
    if (draw > best) std::tie(best, chosen) = std::tuple(draw, token);
  });
  return static_cast<std::int32_t>(chosen);
}

/// `times` has room for the vocabulary. Only the entries of the tokens in `history` are touched.
void penalise(Scores scores, std::span<const std::int32_t> history, const SampleRule& rule,
              float* times) {
  constexpr float kDone = -1;
  for (const std::int32_t token : history) times[token] = 0;
  for (int64_t at = rule.reply_start; at < std::ssize(history); ++at) ++times[history[at]];
  for (const std::int32_t token : history) {
    const float count = std::exchange(times[token], kDone);
    if (count == kDone) continue;
    float& score = scores[token];
    score = score < 0 ? score * rule.repetition_penalty : score / rule.repetition_penalty;
    if (count > 0) score -= rule.presence_penalty + count * rule.frequency_penalty;
  }
}

void apply_mask(Scores scores, std::span<const std::uint32_t> mask) {
  for (std::size_t first = 0; first < std::min(scores.size(), 32 * mask.size()); first += kLanes) {
    const std::uint64_t bits = mask[first / 32] >> first % 32;
    const auto is_kept = hn::LoadMaskBits(kFloats, reinterpret_cast<const std::uint8_t*>(&bits));
    hn::StoreU(hn::IfThenElse(is_kept, load(&scores[first]), splat(-kInfinity)), kFloats,
               &scores[first]);
  }
}

void adjust(Scores scores, const SampleRows& op, const SampleRule& rule, float* scratch) {
  for (const Bias& bias : biases_of(op, rule)) scores[bias.token] += bias.value;
  if (rule.has_penalty())
    penalise(scores, history_of(op, rule).first(rule.position), rule, scratch);
  apply_mask(scores, mask_of(op, rule));
  if (!op.allowed) return;
  const std::span<const std::uint8_t> allowed = flags(*op.allowed);
  for (std::size_t token = 0; token < allowed.size(); ++token) {
    if (allowed[token] == 0) scores[token] = -kInfinity;
  }
}

/// Appends at least the `count` likeliest tokens that have a chance, in order.
void add_likeliest(Scores logits, int count, double normaliser, std::vector<Choice>& choices) {
  for_each_from(logits, kth_largest(logits, count), [&](std::size_t token) {
    choices.push_back({logits[token] - normaliser, static_cast<std::int32_t>(token)});
  });
  std::ranges::stable_sort(std::span(choices).subspan(1), std::greater(), &Choice::logprob);
}

std::vector<Choice> sample_row(const SampleRows& op, int64_t row) {
  const SampleRule rule = rule_at(op, row);
  if (rule.history < 0) return {};
  const int64_t vocabulary = op.logits.shape[1];
  const float* logits = floats(op.logits, row);
  const auto [memory, scratch] = cpu::task_scratch().arrays(vocabulary, vocabulary);
  const Scores scores(memory, round_up(vocabulary, kLanes));
  std::fill(std::copy_n(logits, vocabulary, scores.begin()), scores.end(), -kInfinity);

  std::vector<Choice> choices(1);
  const float top = max_of(scores);
  const double normaliser = top + std::log(mass_of(scores, top, 1));
  if (!std::isfinite(normaliser)) return choices;
  if (rule.alternatives > 0) add_likeliest(scores, rule.alternatives, normaliser, choices);
  if (rule.is_given == 0) adjust(scores, op, rule, scratch);
  const std::int32_t token =
      rule.is_given != 0 ? history_of(op, rule).back() : choose(scores, vocabulary, rule);
  if (token >= 0) choices[0] = {logits[token] - normaliser, token};
  return choices;
}

}  // namespace
}  // namespace flashmoon::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flashmoon::ops {

HWY_EXPORT(sample_row);

void run_on_cpu(const SampleRows& op, int threads) {
  std::vector<std::vector<Choice>> rows(op.logits.shape[0]);
  cpu::parallel_for(threads, std::ssize(rows),
                    [&](int64_t row) { rows[row] = HWY_DYNAMIC_DISPATCH(sample_row)(op, row); });
  store_choices(op, rows);
}

}  // namespace flashmoon::ops
#endif
