#include "ops/sampling.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "core/element.h"
#include "core/message.h"

namespace flashmoon::ops {
namespace {

/// MurmurHash3's finaliser. gpu/choose.wgsl has the same.
std::uint32_t mix(std::uint32_t bits) {
  bits = (bits ^ (bits >> 16)) * 0x85ebca6bU;
  bits = (bits ^ (bits >> 13)) * 0xc2b2ae35U;
  return bits ^ (bits >> 16);
}

std::uint32_t folded(std::uint64_t seed) {
  return mix(mix(static_cast<std::uint32_t>(seed) + 0x9e3779b9U) ^
             static_cast<std::uint32_t>(seed >> 32));
}

Operand as_row(const Operand& vector) { return {vector.data, vector.dtype, {1, vector.shape[0]}}; }

}  // namespace

SampleRule SampleRule::of(const Sampling& sampling) {
  // A temperature too small for f32 must still draw among ties.
  const double temperature = sampling.temperature > 0 ? std::max(sampling.temperature, 1e-30) : 0;
  return {.seed = folded(sampling.seed),
          .top_k = sampling.top_k,
          .temperature = static_cast<float>(temperature),
          .top_p = static_cast<float>(sampling.top_p),
          .min_p = static_cast<float>(sampling.min_p),
          .repetition_penalty = static_cast<float>(sampling.repetition_penalty),
          .presence_penalty = static_cast<float>(sampling.presence_penalty),
          .frequency_penalty = static_cast<float>(sampling.frequency_penalty)};
}

SampleRule rule_of(const Sample& op) {
  SampleRule rule = SampleRule::of(op.sampling);
  rule.history = 0;
  rule.reply_start = op.reply_start;
  return rule;
}

SampleRows as_rows(const Sample& op, const Operand& rules) {
  SampleRows rows{as_row(op.tokens), as_row(op.logits), rules};
  if (op.logprob) rows.report = as_row(*op.logprob);
  rows.allowed = op.allowed;
  rows.length = op.length;
  return rows;
}

SampleRule rule_at(const SampleRows& op, int64_t row) {
  SampleRule rule;
  std::memcpy(&rule, address_of(host(op.rules), row), sizeof rule);
  if (op.length) rule.position += integer(*op.length);
  return rule;
}

std::span<std::int32_t> history_of(const SampleRows& op, const SampleRule& rule) {
  return {&integer(op.tokens, rule.history), static_cast<std::size_t>(rule.position) + 1};
}

std::span<const std::uint32_t> mask_of(const SampleRows& op, const SampleRule& rule) {
  if (!op.masks || rule.mask < 0) return {};
  require(rule.mask < op.masks->shape[0], "sample: a rule has mask ", rule.mask, " of ",
          op.masks->shape[0]);
  return {reinterpret_cast<const std::uint32_t*>(&integer(*op.masks, rule.mask)),
          static_cast<std::size_t>(op.masks->shape[1])};
}

std::vector<Bias> biases_of(const SampleRows& op, const SampleRule& rule) {
  if (!op.biases || rule.biases == 0) return {};
  std::vector<Bias> biases(rule.biases);
  std::memcpy(biases.data(), &integer(*op.biases, rule.history), biases.size() * sizeof(Bias));
  return biases;
}

void store_choices(const SampleRows& op, std::span<const std::vector<Choice>> rows) {
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    const SampleRule rule = rule_at(op, row);
    if (rule.history < 0) continue;
    if (rule.is_given == 0) history_of(op, rule).back() = rows[row].front().token;
    if (!op.report) continue;
    const int64_t width = std::min<int64_t>(op.report->shape[1], 2 + 2 * rule.alternatives);
    for (int64_t column = 0; column < width; ++column) {
      const Choice choice = column / 2 < std::ssize(rows[row]) ? rows[row][column / 2] : Choice{};
      store_element(address_of(host(*op.report), row, column), op.report->dtype,
                    column % 2 == 0 ? choice.logprob : choice.token);
    }
  }
}

void run_as_rows(const Sample& op, const std::function<void(const SampleRows&)>& run_rows) {
  const auto words = std::bit_cast<std::array<std::int32_t, kRuleWords>>(rule_of(op));
  std::int32_t& token = integer(op.tokens, first_position(op.length, 0));
  const std::int32_t before = token;
  run_rows(as_rows(op, {words.data(), {1, kRuleWords}}));
  if (token >= 0) return;
  token = before;
  fail("sample: the logits hold NaN or +inf, or no allowed token has a finite one");
}

void check_sampling(const Sampling& sampling) {
  const auto check = [](std::string_view name, double value, double least, double most) {
    require(value >= least && value <= most, name, " is ", value, ", but must be from ", least,
            " to ", most);
  };
  check("temperature", sampling.temperature, 0, 1e6);
  check("top_k", sampling.top_k, 0, INT32_MAX);
  check("top_p", sampling.top_p, 0, 1);
  check("min_p", sampling.min_p, 0, 1);
  check("repetition_penalty", sampling.repetition_penalty, 1e-6, 1e6);
  check("presence_penalty", sampling.presence_penalty, -100, 100);
  check("frequency_penalty", sampling.frequency_penalty, -100, 100);
}

double gumbel_noise(const SampleRule& rule, int64_t token) {
  const std::uint32_t key = mix(rule.seed + static_cast<std::uint32_t>(rule.position));
  const std::uint32_t bits = mix(mix(static_cast<std::uint32_t>(token) + key) ^ key);
  return -std::log(-std::log1p(-(bits + 0.5) * 0x1p-32));
}

}  // namespace flashmoon::ops
