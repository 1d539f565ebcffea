// The oracles. They share only validation with the kernels, and restate the options from their
// definitions rather than through the kernels' sequences and key ranges.
#include <cmath>
#include <limits>
#include <vector>

#include "attention/append.h"
#include "attention/problem.h"
#include "core/element.h"

namespace flashmoon::reference {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

double element(const TensorView& view, int64_t i0, int64_t i1 = 0, int64_t i2 = 0, int64_t i3 = 0) {
  return load_element(address_of(view, i0, i1, i2, i3), view.dtype);
}

using Placement = attn::Placement<TensorView>;

int64_t integer(const TensorView& view, int64_t i0, int64_t i1 = 0) {
  return static_cast<int64_t>(element(view, i0, i1));
}

/// A sequence's `count` rows, from `first` in one entry of a tensor's batch.
struct Span {
  int64_t entry, first, count;
};

Span span_of(const std::optional<TensorView>& offsets, const std::optional<TensorView>& lengths,
             int64_t rows, int64_t b) {
  Span span{b, 0, rows};
  if (offsets) span = {0, integer(*offsets, b), integer(*offsets, b + 1) - integer(*offsets, b)};
  if (lengths) span.count = integer(*lengths, b);
  return span;
}

/// The entry and the row of a cache that hold key j of sequence b.
std::pair<int64_t, int64_t> place_of(const Placement& placement, const Layout& cache, Span keys,
                                     int64_t b, int64_t j) {
  if (!placement.page_table) return {keys.entry, keys.first + j};
  return {integer(*placement.page_table, b, j / cache.shape[2]), j % cache.shape[2]};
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

double score_of(const attn::HostCall& call, const double* query, const double* key, double bias) {
  double dot = 0;
  for (int64_t d = 0; d < call.depth; ++d) dot += query[d] * key[d];
  const double score = dot * call.scale;
  return (call.softcap ? *call.softcap * std::tanh(score / *call.softcap) : score) + bias;
}

double bias_of(const attn::HostCall& call, int64_t b, int64_t h, int64_t i, int64_t j) {
  if (!call.mask) return 0;
  const double value = element(*call.mask, b, h, i, j);
  if (call.mask->dtype != DType::boolean) return value;
  return value != 0 ? 0 : kHidden;
}

/// out = softmax(scores and sink) · values. Returns the log-sum-exp.
double weigh(std::span<const double> scores, double sink, const double* values,
             std::span<double> out) {
  double max = std::max(sink, std::numeric_limits<double>::lowest());
  for (const double score : scores) max = std::max(max, score);
  double sum = std::exp(sink - max);
  for (const double score : scores) sum += std::exp(score - max);
  for (std::size_t j = 0; j < scores.size(); ++j) {
    if (scores[j] == kHidden) continue;
    const double weight = std::exp(scores[j] - max) / sum;
    for (std::size_t d = 0; d < out.size(); ++d) out[d] += weight * values[j * out.size() + d];
  }
  return max + std::log(sum);
}

double sink_of(const attn::HostCall& call, int64_t h) {
  return call.sinks ? element(*call.sinks, h) : kHidden;
}

void attend_head(const attn::HostCall& call, const AttentionOptions& options, int64_t b,
                 int64_t h) {
  const Span queries = span_of(call.q_offsets, call.q_lengths, call.queries, b);
  const Span keys = span_of(call.kv_offsets, call.kv_lengths, call.keys, b);
  const int64_t kv_head = h / (call.heads / call.kv_heads);
  const std::vector<double> k = gathered(call, call.k, call.k_scales, keys, b, kv_head);
  const std::vector<double> v = gathered(call, call.v, call.v_scales, keys, b, kv_head);
  const double slope = call.alibi_slopes ? element(*call.alibi_slopes, b, h) : 0;
  std::vector<double> query(call.depth);
  std::vector<double> scores(keys.count);
  for (int64_t i = 0; i < queries.count; ++i) {
    const int64_t row = queries.first + i;
    const int64_t position = i + keys.count - queries.count;
    for (int64_t d = 0; d < call.depth; ++d) query[d] = element(call.q, queries.entry, h, row, d);
    for (int64_t j = 0; j < keys.count; ++j) {
      const bool in_bounds = within_bounds(options, position, j);
      const double bias = in_bounds ? bias_of(call, b, h, row, keys.first + j) : kHidden;
      const double penalty = slope * static_cast<double>(std::abs(position - j));
      scores[j] = bias == kHidden
                      ? kHidden
                      : score_of(call, query.data(), &k[j * call.depth], bias - penalty);
    }
    const std::span out(static_cast<double*>(address_of(call.out, queries.entry, h, row)),
                        call.value_depth);
    const double lse = weigh(scores, sink_of(call, h), v.data(), out);
    if (call.lse) store_element(address_of(*call.lse, queries.entry, h, row), call.lse->dtype, lse);
  }
}

/// Gives every row the log-sum-exp of one that sees no key, which padding then keeps.
void clear_lse(const attn::HostCall& call, const MutableTensorView& lse) {
  for (int64_t index = 0; index < lse.elements(); ++index) {
    const int64_t h = index / call.queries % call.heads;
    store_element(address_of(lse, index / call.queries / call.heads, h, index % call.queries),
                  lse.dtype, weigh({}, sink_of(call, h), nullptr, {}));
  }
}

/// Stores one row as row `row` of a head of the cache's `entry`.
void store_row(const std::vector<double>& values, const attn::HostAppend::Side& side, int64_t entry,
               int64_t head, int64_t row) {
  const int64_t width = std::ssize(values) / (side.scales ? side.scales->shape[3] : 1);
  double scale = 1;
  for (int64_t d = 0; d < std::ssize(values); ++d) {
    if (side.scales && d % width == 0) {
      double largest = 0;
      for (int64_t i = d; i < d + width; ++i) {
        largest = std::isnan(values[i]) ? values[i] : std::max(largest, std::abs(values[i]));
      }
      void* const address = address_of(*side.scales, entry, head, row, d / width);
      store_element(address, side.scales->dtype, largest / 127);
      scale = load_element(address, side.scales->dtype);
    }
    const double level =
        scale == 0 ? 0 : std::clamp(std::nearbyint(values[d] / scale), -127.0, 127.0);
    store_element(address_of(side.cache, entry, head, row, d), side.cache.dtype,
                  side.scales ? level : values[d]);
  }
}

}  // namespace

Tensor attention(const TensorView& q, const TensorView& k, const TensorView& v,
                 const AttentionOptions& options) {
  Tensor out(DType::f64, attn::output_shape(q, k, v));
  const attn::HostCall call = attn::validate_on_host(out, q, k, v, options, attn::Method::oracle);
  if (call.out.elements() == 0) return out;
  if (call.lse) clear_lse(call, *call.lse);
  for (int64_t b = 0; b < call.batch; ++b) {
    for (int64_t h = 0; h < call.heads; ++h) attend_head(call, options, b, h);
  }
  return out;
}

void append_kv(const MutableTensorView& k_cache, const MutableTensorView& v_cache,
               const TensorView& k, const TensorView& v, const AppendOptions& options) {
  const attn::HostAppend call =
      attn::validate_append_on_host(k_cache, v_cache, k, v, options, attn::Method::oracle);
  if (k.elements() == 0) return;
  for (const attn::HostAppend::Side& side : call.sides) {
    std::vector<double> values(side.rows.shape[3]);
    for (int64_t b = 0; b < call.size.sequences; ++b) {
      const Span added = span_of(call.q_offsets, call.q_lengths, k.shape[2], b);
      const Span keys = span_of(call.kv_offsets, call.kv_lengths, call.size.keys, b);
      for (int64_t i = 0; i < added.count; ++i) {
        const auto [entry, row] = place_of(call, k_cache, keys, b, i + keys.count - added.count);
        for (int64_t head = 0; head < k.shape[1]; ++head) {
          for (int64_t d = 0; double& value : values) {
            value = element(side.rows, added.entry, head, added.first + i, d++);
          }
          store_row(values, side, entry, head, row);
        }
      }
    }
  }
}

}  // namespace flashmoon::reference
