// The oracles: each op's definition, a row at a time, in f64.
#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numbers>
#include <numeric>

#include "core/element.h"
#include "core/message.h"
#include "cpu/parallel.h"
#include "ops/attention.h"
#include "ops/check.h"
#include "ops/quantize.h"

namespace flashmoon::ops {
namespace {

using Row = std::vector<double>;

MutableTensorView row_view(const Operand& operand, int64_t i0 = 0, int64_t i1 = 0) {
  return {
      address_of(host(operand), i0, i1), operand.dtype, {operand.shape[operand.shape.rank() - 1]}};
}

Row read(const TensorView& view) {
  Row row(view.shape[0]);
  copy({row.data(), view.shape}, view);
  return row;
}

Row read(const Weight& weight, int64_t index) {
  const auto [part, row] = find_row(weight, index);
  if (!is_quantized(part.dtype)) return read(row_view(part, row));
  std::vector<float> values(part.shape[1]);
  dequantize_row(part, row, values.data());
  return {values.begin(), values.end()};
}

void write(const MutableTensorView& view, const Row& row) { copy(view, {row.data(), view.shape}); }

double dot(const Row& a, const Row& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

double silu(double x) { return x / (1 + std::exp(-x)); }
double gated(double gate, double x) { return silu(gate) * x; }

double activated(double x, Activation activation) {
  if (activation == Activation::silu) return silu(x);
  return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
}

Row combined(Row a, const Row& b, const auto& operation) {
  std::ranges::transform(a, b, a.begin(), operation);
  return a;
}

Row scaled(Row x, double factor) {
  for (double& value : x) value *= factor;
  return x;
}

Row with_unit_rms(const Row& x, double epsilon) {
  return scaled(x, 1 / std::sqrt(dot(x, x) / static_cast<double>(x.size()) + epsilon));
}

Row normed(const Row& x, const std::optional<Norm>& norm) {
  if (!norm) return x;
  return combined(with_unit_rms(x, norm->epsilon), read(row_view(norm->weight)), std::multiplies());
}

Row rotated(const Row& x, const Row& rotation) {
  const std::size_t half = x.size() / 2;
  Row out(x.size());
  for (std::size_t i = 0; i < half; ++i) {
    out[i] = x[i] * rotation[i] - x[half + i] * rotation[half + i];
    out[half + i] = x[half + i] * rotation[i] + x[i] * rotation[half + i];
  }
  return out;
}

void define(const Embed& op) {
  for (int64_t t = 0; t < op.out.shape[0]; ++t) {
    write(row_view(op.out, t), read(op.table, integer(op.tokens, position_of(op, t))));
  }
}

void define(const Linear& op) {
  std::vector<Row> inputs(op.x.shape[0]);
  for (int64_t t = 0; t < op.x.shape[0]; ++t) inputs[t] = normed(read(row_view(op.x, t)), op.norm);
  const Row bias = op.bias ? read(row_view(*op.bias)) : Row(op.out.shape[1]);
  cpu::parallel_for(cpu::resolve_threads(0), op.out.shape[1], [&](int64_t n) {
    const Row weight = read(op.weight, n);
    const Row gate = op.gate.empty() ? Row() : read(op.gate, n);
    for (int64_t t = 0; t < op.x.shape[0]; ++t) {
      void* out = address_of(host(op.out), t, n);
      double y = dot(inputs[t], weight) + bias[n];
      if (!gate.empty()) y *= activated(dot(inputs[t], gate), op.activation);
      if (op.accumulate) y += load_element(out, op.out.dtype);
      store_element(out, op.out.dtype, y);
    }
  });
}

void define(const RmsNorm& op) {
  for (int64_t t = 0; t < op.x.shape[0]; ++t) {
    Row x = read(row_view(op.x, t));
    if (op.residual) {
      x = combined(x, read(row_view(*op.residual, t)), std::plus());
      write(row_view(*op.residual, t), x);
    }
    write(row_view(op.out, t), normed(x, op.norm));
  }
}

void define(const Rope& op) {
  const int64_t heads = op.out.shape[1];
  const int64_t kv_heads = op.cache ? op.cache->keys.shape[0] : 0;
  for (int64_t t = 0; t < op.out.shape[0]; ++t) {
    const Row rotation = read(row_view(op.rotations, position_of(op, t)));
    const auto head = [&](int64_t h) { return read(row_view(op.x, t, h)); };
    for (int64_t h = 0; h < heads; ++h) {
      write(row_view(op.out, t, h), rotated(normed(head(h), op.norm), rotation));
    }
    for (int64_t h = 0; h < kv_heads; ++h) {
      write(row_view(op.cache->keys, h, cache_row_of(op, t)),
            rotated(normed(head(heads + h), op.cache->key_norm), rotation));
      write(row_view(op.cache->values, h, cache_row_of(op, t)), head(heads + kv_heads + h));
    }
  }
}

void define(const AddNormed& op) {
  const double factor = op.factor ? read(row_view(*op.factor)).front() : 1;
  for (int64_t t = 0; t < op.out.shape[0]; ++t) {
    const Row added = normed(read(row_view(op.x, t)), op.norm);
    write(row_view(op.out, t),
          scaled(combined(read(row_view(op.out, t)), added, std::plus()), factor));
  }
}

void define(const NormHeads& op) {
  for (int64_t t = 0; t < op.out.shape[0]; ++t) {
    for (int64_t h = 0; h < op.out.shape[1]; ++h) {
      write(row_view(op.out, t, h), with_unit_rms(read(row_view(op.out, t, h)), op.epsilon));
    }
  }
}

void define(const Gate& op) {
  const auto apply = [&](double out, double gate) {
    if (op.curve == Gate::Curve::sigmoid) return out / (1 + std::exp(-gate));
    return out * activated(gate, Activation::gelu_tanh);
  };
  for (int64_t t = 0; t < op.out.shape[0]; ++t) {
    write(row_view(op.out, t),
          combined(read(row_view(op.out, t)), read(row_view(op.gate, t)), apply));
  }
}

void define(const Scale& op) {
  for (int64_t t = 0; t < op.out.shape[0]; ++t) {
    Row row = scaled(read(row_view(op.out, t)), op.factor);
    for (double& value : row) value = op.cap ? *op.cap * std::tanh(value / *op.cap) : value;
    write(row_view(op.out, t), row);
  }
}

void define(const SiluMultiply& op) {
  for (int64_t t = 0; t < op.out.shape[0]; ++t) {
    write(row_view(op.out, t),
          combined(read(row_view(op.gate, t)), read(row_view(op.up, t)), gated));
  }
}

void define(const Add& op) {
  for (int64_t t = 0; t < op.out.shape[0]; ++t) {
    write(row_view(op.out, t),
          combined(read(row_view(op.out, t)), read(row_view(op.x, t)), std::plus()));
  }
}

Row part_of(const Row& row, Range part) {
  return {row.begin() + part.begin, row.begin() + part.end};
}

Row with_length(Row x, double length) {
  const double scale = length / std::sqrt(dot(x, x) + kLengthEpsilon);
  for (double& value : x) value *= scale;
  return x;
}

/// `inputs` has a row for each tap.
Row convolved(const Operand& weights, const std::vector<Row>& inputs) {
  Row sums(weights.shape[1]);
  for (int64_t tap = 0; tap < weights.shape[0]; ++tap) {
    sums = combined(sums, combined(inputs[tap], read(row_view(weights, tap)), std::multiplies()),
                    std::plus());
  }
  std::ranges::transform(sums, sums.begin(), silu);
  return sums;
}

/// Takes the states of all value heads past row t, and returns its output before the gate.
Row delta_rule(const GatedDelta& op, int64_t t, const Row& qkv, std::vector<Row>& states) {
  const DeltaHeads heads(op);
  const Row b = read(row_view(op.b, t));
  const Row a = combined(read(row_view(op.a, t)), read(row_view(op.decay, 1)), std::plus());
  const Row rates = read(row_view(op.decay, 0));
  Row out;
  for (int64_t h = 0; h < heads.value_heads; ++h) {
    const int64_t key_head = op.tiled_heads ? h % heads.key_heads : h / heads.group();
    const Row q =
        with_length(part_of(qkv, heads.queries(key_head)), 1 / std::sqrt(heads.key_depth));
    const Row k = with_length(part_of(qkv, heads.keys(key_head)), 1);
    const double softplus = std::max(a[h], 0.0) + std::log1p(std::exp(-std::abs(a[h])));
    const double kept = std::exp(rates[h] * softplus);
    for (double& value : states[h]) value *= kept;
    Row answer = part_of(qkv, heads.values(h));
    for (auto state = states[h].begin(); double& v : answer) {
      const double error = v - std::inner_product(k.begin(), k.end(), state, 0.0);
      const double change = error / (1 + std::exp(-b[h]));
      for (int64_t i = 0; i < heads.key_depth; ++i) state[i] += change * k[i];
      v = std::inner_product(q.begin(), q.end(), state, 0.0);
      state += heads.key_depth;
    }
    std::ranges::copy(normed(answer, op.norm), std::back_inserter(out));
  }
  return out;
}

/// The rows of tensor[index], or zeros for -1.
std::vector<Row> loaded(const Operand& tensor, int64_t index) {
  std::vector<Row> rows(tensor.shape[1], Row(tensor.shape[2]));
  for (int64_t i = 0; index >= 0 && i < tensor.shape[1]; ++i) {
    rows[i] = read(row_view(tensor, index, i));
  }
  return rows;
}

void save(const Operand& tensor, int64_t index, const std::vector<Row>& rows) {
  for (int64_t i = 0; index >= 0 && i < tensor.shape[1]; ++i) {
    write(row_view(tensor, index, i), rows[i]);
  }
}

void define(const GatedDelta& op) {
  for (int64_t sequence = 0; sequence < op.rows.loads.shape[0]; ++sequence) {
    const Range rows = rows_of(op.rows, sequence);
    if (rows.empty()) continue;
    std::vector<Row> states = loaded(op.states, integer(op.rows.loads, sequence));
    std::vector<Row> inputs = loaded(op.tails, integer(op.rows.loads, sequence));
    for (int64_t t = rows.begin; t < rows.end; ++t) {
      inputs.push_back(read(row_view(op.qkv, t)));
      const Row answers = delta_rule(op, t, convolved(op.convolution, inputs), states);
      inputs.erase(inputs.begin());
      write(row_view(op.out, t), combined(read(row_view(op.gate, t)), answers, gated));
      save(op.states, integer(op.rows.saves, t), states);
      save(op.tails, integer(op.rows.saves, t), inputs);
    }
  }
  for (int64_t t = first_padding_row(op.rows); t < op.out.shape[0]; ++t) {
    write(row_view(op.out, t), Row(op.out.shape[1]));
  }
}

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

void define(const SampleRows& op) {
  std::vector<std::vector<Choice>> rows(op.logits.shape[0]);
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    const SampleRule rule = rule_at(op, row);
    if (rule.history >= 0) rows[row] = choices_of(op, rule, read(row_view(op.logits, row)));
  }
  store_choices(op, rows);
}

void define(const Sample& op) {
  run_as_rows(op, [](const SampleRows& rows) { define(rows); });
}

void define(const Argmax& op) { define(as_sample(op)); }

}  // namespace

void run_any_reference(const AnyOp& op) {
  check_on_host(op, true);
  std::visit([](const auto& described) { define(described); }, op);
}

void run_reference(const Op& op) { run_any_reference(as_any(op)); }

}  // namespace flashmoon::ops
