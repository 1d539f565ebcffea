// Random shapes, dtypes, strides and options.
#pragma once

#include <deque>

#include "core/element.h"
#include "flashmoon/attention.h"
#include "support/support.h"

namespace flashmoon::test {

/// One random problem. Tensors lie in larger, NaN-filled ones, so that a stray read shows.
class RandomProblem {
 public:
  explicit RandomProblem(int seed, int64_t most_depth = INT64_MAX) : engine_(seed) {
    const int64_t batch = pick({1, 1, 2, 3});
    const int64_t kv_heads = pick({1, 2, 3});
    const int64_t heads = kv_heads * pick({1, 1, 2, 3, 7});
    const int64_t queries = pick({1, 1, 2, 5, 17, 33, 65, 130});
    const int64_t keys = chance(0.2) ? queries : pick({1, 3, 31, 64, 97, 200, 333});
    const int64_t depth = 1 + (pick({1, 3, 8, 20, 32, 64, 64, 80, 127, 128}) - 1) % most_depth;
    const int64_t value_depth =
        chance(0.6) ? depth : 1 + (pick({1, 5, 16, 64, 96, 130}) - 1) % most_depth;

    const DType narrow = pick({DType::f32, DType::f32, DType::f16, DType::bf16});
    q = random(chance(0.7) ? DType::f32 : narrow, {batch, heads, queries, depth});
    k = random(narrow, {batch, kv_heads, keys, depth});
    v = random(chance(0.8) ? narrow : DType::f32, {batch, kv_heads, keys, value_depth});
    out = place(q.dtype, {batch, heads, queries, value_depth});
    out_storage = storage_.back().view();

    options.causal = queries <= keys && chance(0.5);
    if (chance(0.2)) options.scale = pick({0.0, -0.07, 0.02});
    if (chance(0.2)) options.softcap = pick({0.5, 30.0, 1e4});
    if (chance(0.25)) options.window_left = pick<int64_t>({0, 7, 70, INT64_MAX});
    if (chance(0.25)) options.window_right = pick<int64_t>({0, 3, 40, INT64_MAX});
    if (chance(0.25)) options.sinks = random(pick({DType::f32, DType::bf16}), {heads});
    if (chance(0.5)) options.lse = place(DType::f32, {batch, heads, queries});
    if (chance(0.35)) add_mask({batch, heads, queries, keys});
    if (chance(0.3)) add_lengths();
    options.block_rows = pick({0, 0, 1, 48, 128});
    options.block_cols = pick({0, 0, 1, 50, 128});
    options.threads = pick({1, 2, 5});
    splits = pick({0, 1, 1, 3, 8});
  }

  /// Whether `out` is all that was written.
  bool wrote_only_out() const {
    const auto is_number = [](double value) { return !std::isnan(value); };
    return std::ranges::count_if(values_of(out_storage), is_number) == out.elements();
  }

  MutableTensorView q, k, v, out, out_storage;
  AttentionOptions options;
  int64_t splits = 0;

 private:
  bool chance(double probability) {
    return static_cast<double>(engine_() % 1000) < probability * 1000;
  }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[engine_() % choices.size()];
  }

  /// Contiguous, or with axes exchanged, padded or reversed.
  MutableTensorView place(DType dtype, Shape shape) {
    const int last = shape.rank() - 1;
    const int a = chance(0.4) ? std::max(last - 2, 0) : last;
    const int b = chance(0.8) && a != last ? a + 1 : last;
    std::swap(shape[a], shape[b]);
    const int padded_axis = static_cast<int>(engine_() % shape.rank());
    const int64_t padding = pick({0, 0, 1, 4});
    Shape padded = shape;
    padded[padded_axis] += 2 * padding;
    MutableTensorView view = storage_.emplace_back(filled(padded, kNan, dtype))
                                 .view()
                                 .slice(padded_axis, padding, padding + shape[padded_axis]);
    if (chance(0.1)) {
      view.data = view.slice(b, shape[b] - 1, shape[b]).data;
      view.strides[b] *= -1;
    }
    return view.transpose(a, b);
  }

  MutableTensorView random(DType dtype, const Shape& shape) {
    const MutableTensorView view = place(dtype, shape);
    copy(view, random_tensor(dtype, shape, engine_()));
    return view;
  }

  void add_mask(Shape full) {
    for (int axis = 0; axis < 4; ++axis) full[axis] = chance(0.3) ? 1 : full[axis];
    const Shape shape(std::span(full.begin() + pick({0, 0, 1, 2, 3}), full.end()));
    const DType dtype = pick({DType::boolean, DType::boolean, DType::f32, DType::f16, DType::bf16});
    const double hidden_share = pick({0.0, 0.3, 0.97});
    Tensor mask = random_tensor(DType::f64, shape, engine_());
    for (double& value : mask.values<double>()) {
      if (chance(hidden_share)) value = dtype == DType::boolean ? 0 : -kInfinity;
    }
    const MutableTensorView view = place(dtype, shape);
    copy(view, mask);
    options.mask = view;
  }

  void add_lengths() {
    const MutableTensorView lengths = place(pick({DType::i32, DType::i64}), {k.shape[0]});
    for (int64_t b = 0; b < k.shape[0]; ++b) {
      const auto length = static_cast<int64_t>(engine_() % (k.shape[2] + 1));
      store_element(address_of(lengths, b), lengths.dtype, static_cast<double>(length));
      for (const MutableTensorView& cache : {k, v}) {
        const MutableTensorView unused = cache.slice(0, b, b + 1).slice(2, length, k.shape[2]);
        copy(unused, filled(unused.shape, kNan));
      }
    }
    options.kv_lengths = lengths;
  }

  std::mt19937 engine_;
  std::deque<Tensor> storage_;
};

}  // namespace flashmoon::test
