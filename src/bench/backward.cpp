#include "bench/backward.h"

#include <random>

#include "attention/backward/gpu/backward_plan.h"
#include "attention/definition.h"

namespace flashmoon::bench {
namespace {

using reference::element;

constexpr int kSampledGradients = 8;

TensorView row_of(const TensorView& view, int64_t entry, int64_t head, Range rows) {
  return view.slice(0, entry, entry + 1).slice(1, head, head + 1).slice(2, rows.begin, rows.end);
}

Tensor expected_dq(const attn::HostBackward& call, int64_t entry, int64_t head, int64_t query) {
  const Range keys = call.visible_keys(query, call.whole());
  return reference::attention_backward({.q = row_of(call.q, entry, head, {query, query + 1}),
                                        .k = row_of(call.k, entry, head / call.group(), keys),
                                        .v = row_of(call.v, entry, head / call.group(), keys),
                                        .dout = row_of(call.dout, entry, head, {query, query + 1})})
      .dq;
}

/// One key's dk and dv. The oracle would need every score for them, so this trusts out and lse.
std::array<Tensor, 2> expected_dkv(const attn::HostBackward& call, int64_t entry, int64_t kv_head,
                                   int64_t key) {
  std::array sums{Tensor(DType::f64, {1, 1, 1, call.depth}),
                  Tensor(DType::f64, {1, 1, 1, call.value_depth})};
  for (int64_t row = 0; row < call.packed_rows(); ++row) {
    const int64_t query = row / call.group();
    if (key >= call.visible_keys(query, call.whole()).end) continue;
    const auto of_row = [&](const TensorView& view, int64_t d) {
      return element(view, entry, kv_head * call.group() + row % call.group(), query, d);
    };
    double score = 0;
    double centred = 0;
    for (int64_t d = 0; d < call.depth; ++d)
      score += of_row(call.q, d) * element(call.k, entry, kv_head, key, d);
    for (int64_t d = 0; d < call.value_depth; ++d) {
      centred +=
          of_row(call.dout, d) * (element(call.v, entry, kv_head, key, d) - of_row(call.out, d));
    }
    const double weight = std::exp(score * call.scale - of_row(call.lse.value(), 0));
    for (int64_t d = 0; double& sum : sums[0].values<double>())
      sum += weight * centred * call.scale * of_row(call.q, d++);
    for (int64_t d = 0; double& sum : sums[1].values<double>())
      sum += weight * of_row(call.dout, d++);
  }
  return sums;
}

/// Of the first rows, the last, and some between, as a share of the largest value among them.
double sampled_gradient_error(const attn::HostBackward& call) {
  std::mt19937_64 engine(call.q.elements());
  double worst = 0;
  double largest = 0;
  const auto compare = [&](const TensorView& actual, const Tensor& expected) {
    worst = std::max(worst, max_error(actual, expected));
    for (const double value : expected.values<double>())
      largest = std::max(largest, std::abs(value));
  };
  for (int sample = 0; sample < kSampledGradients; ++sample) {
    const auto draw = [&](int64_t count) {
      return sample < 2 ? sample * (count - 1) : static_cast<int64_t>(engine() % count);
    };
    const auto [entry, head, query, key] =
        std::array{draw(call.batch), draw(call.heads), draw(call.queries), draw(call.keys)};
    const auto [dk, dv] = expected_dkv(call, entry, head / call.group(), key);
    compare(row_of(call.dq, entry, head, {query, query + 1}),
            expected_dq(call, entry, head, query));
    compare(row_of(call.dk, entry, head / call.group(), {key, key + 1}), dk);
    compare(row_of(call.dv, entry, head / call.group(), {key, key + 1}), dv);
  }
  const bool is_exact = call.dq.dtype == DType::f32 && call.precision == Precision::exact;
  require(worst < (is_exact ? 1e-4 : 0.03) * largest,
          "the gradients differ from their values in f64 by ", worst / largest, " of the largest");
  return worst / largest;
}

double milliseconds_on_gpu(const gpu::Device& device, const attn::HostBackward& call) {
  const attn::ResidentBackward resident = attn::upload_backward(device, call);
  gpu::Plan plan{device};
  attn::append_backward(plan, resident);
  const double milliseconds = median_milliseconds(device, plan.dispatches).get();
  copy(call.dq, device.download(resident.dq));
  copy(call.dk, device.download(resident.dk));
  copy(call.dv, device.download(resident.dv));
  return milliseconds;
}

}  // namespace

AttentionResult measure_backward(const Scenario& s, const Settings& settings) {
  const auto [q, k, v] = random_inputs(s, settings.dtype);
  const Tensor dout = random_tensor(settings.dtype, attn::output_shape(q, k, v), 4);
  Tensor lse(DType::f32, {s.batch, s.heads, s.queries});
  const AttentionOptions options{.causal = s.causal,
                                 .lse = lse,
                                 .block_rows = s.block_rows,
                                 .block_cols = s.block_cols,
                                 .threads = settings.threads,
                                 .precision = settings.precision};
  const Tensor out =
      settings.target ? attention(*settings.target, q, k, v, options) : attention(q, k, v, options);
  const BackwardInputs inputs{q, k, v, out, lse, dout};
  Gradients gradients = attn::gradients_for(inputs, options);
  const attn::HostBackward call =
      attn::validate_backward_on_host(gradients.views(), inputs, options);
  const double milliseconds =
      settings.target ? milliseconds_on_gpu(*settings.target, call) : median_milliseconds([&] {
        attention_backward_into(gradients.views(), inputs, options);
      });
  return {call.flops(), {milliseconds, sampled_gradient_error(call)}, {}};
}

}  // namespace flashmoon::bench
