// The oracle. It shares only validation with the kernels, and restates the options from their
// definitions rather than through the kernels' key ranges.
#include <cmath>
#include <limits>
#include <vector>

#include "attention/problem.h"
#include "core/element.h"

namespace flashmoon::reference {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

double element(const TensorView& view, int64_t i0, int64_t i1 = 0, int64_t i2 = 0, int64_t i3 = 0) {
  return load_element(address_of(view, i0, i1, i2, i3), view.dtype);
}

/// The first `count` rows of one head, in f64.
Tensor rows_of(const TensorView& view, int64_t batch, int64_t head, int64_t count) {
  return convert(view.slice(0, batch, batch + 1).slice(1, head, head + 1).slice(2, 0, count),
                 DType::f64);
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

void attend_head(const attn::HostCall& call, const AttentionOptions& options, int64_t b,
                 int64_t h) {
  const int64_t length = length_of(call, b);
  const Tensor q = rows_of(call.q, b, h, call.queries);
  const Tensor k = rows_of(call.k, b, h / (call.heads / call.kv_heads), length);
  const Tensor v = rows_of(call.v, b, h / (call.heads / call.kv_heads), length);
  const double* queries = q.values<double>().data();
  const double* keys = k.values<double>().data();
  const double sink = call.sinks ? element(*call.sinks, h) : kHidden;
  std::vector<double> scores(length);
  for (int64_t i = 0; i < call.queries; ++i) {
    for (int64_t j = 0; j < length; ++j) {
      const bool in_bounds = within_bounds(options, i + length - call.queries, j);
      const double bias = in_bounds ? bias_of(call, b, h, i, j) : kHidden;
      scores[j] = bias == kHidden
                      ? kHidden
                      : score_of(call, queries + i * call.depth, keys + j * call.depth, bias);
    }
    const std::span out(static_cast<double*>(address_of(call.out, b, h, i)), call.value_depth);
    const double lse = weigh(scores, sink, v.values<double>().data(), out);
    if (call.lse) store_element(address_of(*call.lse, b, h, i), call.lse->dtype, lse);
  }
}

}  // namespace

Tensor attention(const TensorView& q, const TensorView& k, const TensorView& v,
                 const AttentionOptions& options) {
  Tensor out(DType::f64, attn::output_shape(q, k, v));
  const attn::HostCall call = attn::validate_on_host(out, q, k, v, options, attn::Method::oracle);
  if (call.out.elements() == 0) return out;
  for (int64_t b = 0; b < call.batch; ++b) {
    for (int64_t h = 0; h < call.heads; ++h) attend_head(call, options, b, h);
  }
  return out;
}

}  // namespace flashmoon::reference
