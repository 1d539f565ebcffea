// The oracle of the backward pass: the chain rule, applied to definition.h a row at a time.
#include "attention/backward/call.h"
#include "attention/definition.h"

namespace flashmoon::reference {
namespace {

double* row_of(const MutableTensorView& gradient, Span span, int64_t head, int64_t index) {
  return static_cast<double*>(address_of(gradient, span.entry, head, span.first + index));
}

/// Returns the loss's gradient by the row's sink.
double add_row(const attn::HostBackward& call, const Head& head, int64_t i) {
  const Row row = head.row(i);
  const auto [entry, first, count] = head.queries;
  std::vector<double> dout(call.value_depth);
  for (int64_t d = 0; double& value : dout)
    value = element(call.dout, entry, head.h, first + i, d++);

  std::vector<double> dweights(head.keys.count);
  double mean = call.dlse ? -element(*call.dlse, entry, head.h, first + i) : 0;
  for (int64_t j = 0; j < head.keys.count; ++j) {
    if (row.capped[j] == kHidden) continue;
    double* const dv = row_of(call.dv, head.keys, head.kv_head, j);
    for (int64_t d = 0; d < call.value_depth; ++d) {
      dv[d] += row.weights[j] * row.factors[j] * dout[d];
      dweights[j] += row.factors[j] * dout[d] * head.v[j * call.value_depth + d];
    }
    mean += row.weights[j] * dweights[j];
  }
  double* const dq = row_of(call.dq, head.queries, head.h, i);
  for (int64_t j = 0; j < head.keys.count; ++j) {
    if (row.capped[j] == kHidden) continue;
    const double tanh = call.softcap ? row.capped[j] / *call.softcap : 0;
    const double ddot = row.weights[j] * (dweights[j] - mean) * (1 - tanh * tanh) * call.scale;
    double* const dk = row_of(call.dk, head.keys, head.kv_head, j);
    for (int64_t d = 0; d < call.depth; ++d) {
      dq[d] += ddot * head.k[j * call.depth + d];
      dk[d] += ddot * row.query[d];
    }
  }
  return -row.sink_weight * mean;
}

/// The lse of a row of padding is its sink.
double dsink_of_padding(const attn::HostBackward& call, const Head& head) {
  const Span room = span_of(call.q_offsets, std::nullopt, call.queries, head.b);
  const int64_t end = head.b + 1 == call.batch ? call.queries : room.first + room.count;
  double sum = 0;
  for (int64_t row = room.first + head.queries.count; call.dlse && row < end; ++row) {
    sum += element(*call.dlse, room.entry, head.h, row);
  }
  return sum * blind_row(call, head.h).sink_weight;
}

}  // namespace

Gradients attention_backward(const BackwardInputs& inputs, const AttentionOptions& options) {
  const Shape shape = attn::output_shape(inputs.q, inputs.k, inputs.v);
  const Tensor out(DType::f64, shape);
  const Tensor lse(DType::f64, {shape[0], shape[1], shape[2]});
  Gradients gradients = attn::gradients_for(inputs, options, attn::Method::oracle);
  const attn::HostBackward call = attn::validate_backward_on_host(
      gradients.views(), {inputs.q, inputs.k, inputs.v, out, lse, inputs.dout, inputs.dlse},
      options, attn::Method::oracle);
  if (call.out.elements() == 0) return gradients;
  for (int64_t b = 0; b < call.batch; ++b) {
    for (int64_t h = 0; h < call.heads; ++h) {
      const Head head(call, options, b, h);
      double dsink = dsink_of_padding(call, head);
      for (int64_t i = 0; i < head.queries.count; ++i) dsink += add_row(call, head, i);
      if (gradients.dsinks) gradients.dsinks->values<double>()[h] += dsink;
    }
  }
  return gradients;
}

}  // namespace flashmoon::reference
