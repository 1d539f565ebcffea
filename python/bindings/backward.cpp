#include "backward.h"

#include "attention/backward/call.h"
#include "flashmoon/gpu_attention_backward.h"

namespace flashmoon::python {
namespace {

void compute_gradients(const Backend& backend, const GradientViews& to,
                       const BackwardInputs& inputs, const AttentionOptions& options) {
  if (backend.gpu) return attention_backward_into(*backend.gpu, to, inputs, options);
  if (!backend.is_reference) return attention_backward_into(to, inputs, options);
  attn::copy_gradients(to, reference::attention_backward(inputs, options));
}

}  // namespace

nb::tuple attend_backward(const Backend& backend, const nb::tuple& arrays, const nb::dict& given,
                          bool by_token) {
  Loan loan(attn::kBackward);
  const Accepted& accepted = backend.accepted();
  const auto read = [&](std::string_view name, std::size_t index) {
    return loan.read(name, arrays[index], accepted.floats);
  };
  BackwardInputs in{read("q", 0),
                    read_cache(loan, "k", arrays[1], given, accepted),
                    read_cache(loan, "v", arrays[2], given, accepted),
                    read("out", 3),
                    read("lse", 4),
                    read("dout", 5)};
  if (!arrays[6].is_none()) in.dlse = read("dlse", 6);
  const AttentionOptions options = attention_options(loan, given, accepted);
  Gradients gradients = attn::gradients_for(
      in, options, backend.is_reference ? attn::Method::oracle : attn::Method::kernel);
  GradientViews views = gradients.views();
  if (by_token) {
    for (TensorView* view : {&in.q, &in.k, &in.v, &in.out, &in.dout}) *view = by_head(*view);
    for (MutableTensorView* view : {&views.dq, &views.dk, &views.dv}) *view = by_head(*view);
    const Shape rows{in.q.shape[0], in.q.shape[1], in.q.shape[2]};
    in.lse = broadcast(in.lse, rows);
    if (in.dlse) in.dlse = broadcast(*in.dlse, rows);
  }
  {
    const nb::gil_scoped_release unlocked;
    compute_gradients(backend, views, in, options);
  }
  issue_held_warning();
  return nb::make_tuple(
      to_python(std::move(gradients.dq), arrays[0]), to_python(std::move(gradients.dk), arrays[0]),
      to_python(std::move(gradients.dv), arrays[0]),
      gradients.dsinks ? to_python(std::move(*gradients.dsinks), arrays[0]) : nb::none());
}

}  // namespace flashmoon::python
