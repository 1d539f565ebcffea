#include "attention/definition.h"

#include <cmath>

namespace flashmoon::reference {
namespace {

using Placement = attn::Placement<TensorView>;

int64_t integer(const TensorView& view, int64_t i0, int64_t i1 = 0) {
  return static_cast<int64_t>(element(view, i0, i1));
}

/// A sequence's keys or values for one head, row after row.
std::vector<double> gathered(const Placement& placement, const TensorView& cache,
                             const std::optional<TensorView>& scales, Span keys, int64_t b,
                             int64_t head) {
  const int64_t width = cache.shape[3];
  std::vector<double> rows;
  for (int64_t j = 0; j < keys.count; ++j) {
    const auto [entry, row] = place_of(placement, cache, keys, b, j);
    for (int64_t d = 0; d < width; ++d) {
      const double scale =
          scales ? element(*scales, entry, head, row, d * scales->shape[3] / width) : 1;
      rows.push_back(scale * element(cache, entry, head, row, d));
    }
  }
  return rows;
}

bool within_bounds(const AttentionOptions& options, int64_t position, int64_t key) {
  return !(options.causal && key > position) &&
         !(options.window_left && position - key > *options.window_left) &&
         !(options.window_right && key - position > *options.window_right);
}

double score_of(const attn::HostCall& call, const double* query, const double* key) {
  double dot = 0;
  for (int64_t d = 0; d < call.depth; ++d) dot += query[d] * key[d];
  const double score = dot * call.scale;
  return call.softcap ? *call.softcap * std::tanh(score / *call.softcap) : score;
}

double bias_of(const attn::HostCall& call, int64_t b, int64_t h, int64_t i, int64_t j) {
  if (!call.mask) return 0;
  const double value = element(*call.mask, b, h, i, j);
  if (call.mask->dtype != DType::boolean) return value;
  return value != 0 ? 0 : kHidden;
}

/// Turns `weights`, which hold the scores, into their softmax beside the head's sink.
void take_softmax(const attn::HostCall& call, int64_t h, Row& row) {
  const double sink = call.sinks ? element(*call.sinks, h) : kHidden;
  double max = std::max(sink, std::numeric_limits<double>::lowest());
  for (const double score : row.weights) max = std::max(max, score);
  double sum = std::exp(sink - max);
  for (const double score : row.weights) sum += std::exp(score - max);
  const auto weight_of = [&](double score) {
    return score == kHidden ? 0 : std::exp(score - max) / sum;
  };
  for (double& score : row.weights) score = weight_of(score);
  row.sink_weight = weight_of(sink);
  row.lse = max + std::log(sum);
}

}  // namespace

Span span_of(const std::optional<TensorView>& offsets, const std::optional<TensorView>& lengths,
             int64_t rows, int64_t b) {
  Span span{b, 0, rows};
  if (offsets) span = {0, integer(*offsets, b), integer(*offsets, b + 1) - integer(*offsets, b)};
  if (lengths) span.count = integer(*lengths, b);
  return span;
}

std::pair<int64_t, int64_t> place_of(const Placement& placement, const Layout& cache, Span keys,
                                     int64_t b, int64_t j) {
  if (!placement.page_table) return {keys.entry, keys.first + j};
  return {integer(*placement.page_table, b, j / cache.shape[2]), j % cache.shape[2]};
}

Head::Head(const attn::HostCall& call, const AttentionOptions& options, int64_t b, int64_t h)
    : call(call),
      options(options),
      b(b),
      h(h),
      kv_head(h / (call.heads / call.kv_heads)),
      queries(span_of(call.q_offsets, call.q_lengths, call.queries, b)),
      keys(span_of(call.kv_offsets, call.kv_lengths, call.keys, b)),
      k(gathered(call, call.k, call.k_scales, keys, b, kv_head)),
      v(gathered(call, call.v, call.v_scales, keys, b, kv_head)) {}

Row Head::row(int64_t i) const {
  Row row{std::vector<double>(call.depth), std::vector(keys.count, kHidden),
          std::vector(keys.count, kHidden), std::vector(keys.count, 1.0)};
  const int64_t position = i + keys.count - queries.count;
  const double slope = call.alibi_slopes ? element(*call.alibi_slopes, b, h) : 0;
  const attn::RowSeed seed = attn::row_seed_of(call, b, h, i);
  for (int64_t d = 0; d < call.depth; ++d) {
    row.query[d] = element(call.q, queries.entry, h, queries.first + i, d);
  }
  for (int64_t j = 0; j < keys.count; ++j) {
    if (!within_bounds(options, position, j)) continue;
    const double bias = bias_of(call, b, h, queries.first + i, keys.first + j);
    if (bias == kHidden) continue;
    row.capped[j] = score_of(call, row.query.data(), &k[j * call.depth]);
    row.weights[j] = row.capped[j] + (bias - slope * static_cast<double>(std::abs(position - j)));
    row.factors[j] = seed.draw(j) >= call.dropout.threshold() ? call.dropout.factor() : 0;
  }
  take_softmax(call, h, row);
  return row;
}

Row blind_row(const attn::HostCall& call, int64_t h) {
  Row row;
  take_softmax(call, h, row);
  return row;
}

}  // namespace flashmoon::reference
