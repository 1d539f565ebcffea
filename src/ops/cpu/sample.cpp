// Sampling on the CPU. Vector passes over the vocabulary leave few enough candidates to sort.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/sample.cpp"
#include <hwy/foreach_target.h>

#include <functional>

#include "core/message.h"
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
float nucleus_edge(Scores scores, float top, float least, const Sampling& sampling) {
  const auto sharpness = static_cast<float>(1 / std::max(sampling.temperature, 1e-30));
  const double total = mass_of(scores, top, sharpness, least);
  // All the tokens below this weigh less than top-p discards.
  const double negligible = total * (1 - sampling.top_p) / static_cast<double>(scores.size());
  least = std::clamp(static_cast<float>(top + std::log(negligible) / sharpness), least, top);
  std::vector<float> candidates;
  for_each_from(scores, least, [&](std::size_t token) { candidates.push_back(scores[token]); });
  std::ranges::sort(candidates, std::greater());
  double reached = 0;
  for (const float score : candidates) {
    reached += std::exp(double{score - top} * sharpness);
    if (reached >= sampling.top_p * total) return score;
  }
  return least;
}

std::size_t choose(Scores scores, int64_t vocabulary, const Sampling& sampling, int64_t position) {
  const float top = max_of(scores);
  const double temperature = sampling.temperature;
  float least = top;
  if (temperature > 0) {
    least = sampling.top_k > 0 && sampling.top_k < vocabulary ? kth_largest(scores, sampling.top_k)
                                                              : kLowest;
    if (sampling.top_p < 1) least = nucleus_edge(scores, top, least, sampling);
    least = std::max(least, static_cast<float>(top - kNoiseRange * temperature));
  }
  const std::uint32_t key = draw_key(sampling.seed, position);
  std::size_t chosen = 0;
  double best = -HUGE_VAL;
  for_each_from(scores, least, [&](std::size_t token) {
    const double draw = temperature > 0 ? (scores[token] - top) / temperature +
                                              gumbel_noise(key, static_cast<int64_t>(token))
                                        : 0;
    if (draw > best) std::tie(best, chosen) = std::tuple(draw, token);
  });
  return chosen;
}

void sample(const Sample& op) {
  const int64_t vocabulary = op.logits.shape[0];
  const int64_t length = first_position(op.length, 0);
  const float* logits = floats(op.logits);
  const Scores scores(cpu::task_scratch().arrays(vocabulary)[0], round_up(vocabulary, kLanes));
  std::fill(std::copy_n(logits, vocabulary, scores.begin()), scores.end(), -kInfinity);

  const float top = max_of(scores);
  const double sum = mass_of(scores, top, 1);
  if (!std::isfinite(sum)) throw NonFiniteLogits();

  const auto penalty = static_cast<float>(op.sampling.repetition_penalty);
  for (int64_t position = 0; op.sampling.repetition_penalty != 1 && position < length; ++position) {
    const std::int32_t seen = integer(op.tokens, position);
    scores[seen] = logits[seen] < 0 ? logits[seen] * penalty : logits[seen] / penalty;
  }
  if (op.allowed) {
    const std::span<const std::uint8_t> allowed = flags(*op.allowed);
    for (std::size_t token = 0; token < allowed.size(); ++token) {
      if (allowed[token] == 0) scores[token] = -kInfinity;
    }
    require(max_of(scores) > -kInfinity, "sample: no allowed token has a finite logit");
  }
  const std::size_t chosen = choose(scores, vocabulary, op.sampling, length);
  integer(op.tokens, length) = static_cast<std::int32_t>(chosen);
  if (op.logprob) *floats(*op.logprob) = static_cast<float>(logits[chosen] - top - std::log(sum));
}

}  // namespace
}  // namespace flashmoon::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flashmoon::ops {

HWY_EXPORT(sample);

void run_on_cpu(const Sample& op, int /*threads*/) { HWY_DYNAMIC_DISPATCH(sample)(op); }

}  // namespace flashmoon::ops
#endif
