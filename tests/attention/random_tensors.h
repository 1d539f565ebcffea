// Random choices, and tensors with random strides.
#pragma once

#include <deque>

#include "core/element.h"
#include "core/layout.h"
#include "support/support.h"

namespace flashmoon::test {

/// Its tensors lie in larger, NaN-filled ones, so that a stray read shows.
class RandomTensors {
 public:
  explicit RandomTensors(int seed) : engine_(seed) {}

  /// From 0 to `most`.
  int64_t up_to(int64_t most) { return static_cast<int64_t>(engine_() % (most + 1)); }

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
    if (chance(0.1) && shape[b] > 0) {
      view.data = view.slice(b, shape[b] - 1, shape[b]).data;
      view.strides[b] *= -1;
    }
    return view.transpose(a, b);
  }

  /// All the memory round the latest tensor.
  MutableTensorView latest_storage() { return storage_.back().view(); }

  MutableTensorView holding(DType dtype, const TensorView& values) {
    const MutableTensorView view = place(dtype, values.shape);
    copy(view, values);
    return view;
  }

  MutableTensorView random(DType dtype, const Shape& shape, float deviation = 1) {
    const MutableTensorView view = place(dtype, shape);
    copy(view, random_tensor(dtype, shape, engine_(), deviation));
    return view;
  }

 protected:
  std::mt19937& engine() { return engine_; }

 private:
  std::mt19937 engine_;
  std::deque<Tensor> storage_;
};

}  // namespace flashmoon::test
