// The gated delta rule in f64, a row at a time.
#include "ops/reference.h"

namespace flashmoon::ops {
namespace {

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

}  // namespace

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

}  // namespace flashmoon::ops
