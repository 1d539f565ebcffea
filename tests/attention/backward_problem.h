// A random problem for the backward pass, and how far its gradients are from the oracle's.
#pragma once

#include "flashmoon/attention_backward.h"
#include "random_problem.h"

namespace flashmoon::test {

inline double largest_in(const TensorView& view) { return max_error(view, filled(view.shape, 0)); }

/// The largest difference in any gradient, beyond what storing it explains, as a share of its
/// largest value. One whose terms cancel, as they do in dq for a lone key, has the size of dv.
inline double worst_error(const GradientViews& actual, const Gradients& expected) {
  const double of_dv = std::max(largest_in(expected.dv), 1e-300);
  const auto error_of = [&](const TensorView& got, const TensorView& wanted) {
    const double own = largest_in(wanted);
    return max_error(got, wanted, last_place(got.dtype)) / (own > 1e-12 * of_dv ? own : of_dv);
  };
  return std::max({error_of(actual.dq, expected.dq), error_of(actual.dk, expected.dk),
                   error_of(actual.dv, expected.dv),
                   actual.dsinks ? error_of(*actual.dsinks, expected.dsinks.value()) : 0});
}

/// out and lse in f32 from the oracle, so that only the backward pass is judged.
struct Forward {
  Forward(const TensorView& q, const TensorView& k, const TensorView& v, AttentionOptions options)
      : lse(DType::f32, {q.shape[0], q.shape[1], q.shape[2]}), out([&] {
          options.lse = lse;
          return convert(reference::attention(q, k, v, options), DType::f32);
        }()) {}

  Tensor lse;
  Tensor out;
};

/// Unit-normal tensors of these sizes, for a test to change before it asks for `inputs`.
struct BackwardCase {
  struct Sizes {
    int64_t batch = 1, heads = 2, kv_heads = 1, queries = 40, keys = 150, depth = 16,
            value_depth = 16;
  };

  explicit BackwardCase(Sizes s, DType dtype = DType::f32)
      : q(random_tensor(dtype, {s.batch, s.heads, s.queries, s.depth}, 1)),
        k(random_tensor(dtype, {s.batch, s.kv_heads, s.keys, s.depth}, 2)),
        v(random_tensor(dtype, {s.batch, s.kv_heads, s.keys, s.value_depth}, 3)),
        dout(random_tensor(dtype, {s.batch, s.heads, s.queries, s.value_depth}, 4)) {}

  BackwardInputs inputs() {
    const Forward& results = forward.emplace(q, k, v, options);
    return {q, k, v, results.out, results.lse, dout};
  }

  /// In f32, and NaN until they are written.
  Gradients room() const {
    Gradients gradients{filled(q.shape(), kNan), filled(k.shape(), kNan), filled(v.shape(), kNan)};
    if (options.sinks) gradients.dsinks = filled(options.sinks->shape, kNan);
    return gradients;
  }

  double error_of(Gradients& gradients) const {
    return worst_error(gradients.views(), reference::attention_backward(
                                              {.q = q, .k = k, .v = v, .dout = dout}, options));
  }

  Tensor q, k, v, dout;
  AttentionOptions options{};
  std::optional<Forward> forward{};
};

/// Multiplies some of a tensor's rows, or all.
inline void scale_rows(Tensor& tensor, double factor, Range rows = {0, INT64_MAX}) {
  const Shape& shape = tensor.shape();
  Tensor wide = convert(tensor, DType::f64);
  for (int64_t index = 0; double& value : wide.values<double>()) {
    const int64_t row = index++ / shape[3] % shape[2];
    if (row >= rows.begin && row < rows.end) value *= factor;
  }
  tensor = convert(wide, tensor.dtype());
}

class BackwardProblem : public RandomProblem {
 public:
  explicit BackwardProblem(int seed, int64_t most_depth = INT64_MAX)
      : RandomProblem(seed, seed % 3 == 0 ? Batching::plain : Batching::trainable, most_depth) {
    const Forward forward(q, k, v, options);
    inputs = {q, k, v, holding(DType::f32, forward.out), holding(DType::f32, forward.lse)};
    const MutableTensorView dout = random(q.dtype, out.shape);
    spoil_padding(dout);
    inputs.dout = dout;
    if (chance(0.25)) inputs.dlse = random(pick({DType::f32, DType::bf16}), forward.lse.shape());
    gradients = {room_for(q), room_for(k), room_for(v)};
    if (options.sinks) gradients.dsinks = room_for({DType::f32, options.sinks->shape});
  }

  double error() const {
    return worst_error(gradients, reference::attention_backward(inputs, options));
  }

  bool wrote_only_gradients() const {
    return std::ranges::all_of(
        storages_, [](const auto& storage) { return numbers_in(storage.first) == storage.second; });
  }

  BackwardInputs inputs;
  GradientViews gradients;

 private:
  MutableTensorView room_for(const Layout& tensor) {
    const MutableTensorView gradient = place(tensor.dtype, tensor.shape);
    storages_.emplace_back(latest_storage(), gradient.elements());
    return gradient;
  }

  /// The memory round each gradient, and how many elements that has.
  std::vector<std::pair<TensorView, int64_t>> storages_;
};

}  // namespace flashmoon::test
