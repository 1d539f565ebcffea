// Python's arrays as tensor views, and tensors as Python's arrays, both by DLPack.
#pragma once

#include <nanobind/ndarray.h>

#include <span>
#include <string_view>
#include <vector>

#include "core/layout.h"

namespace flashmoon::python {

namespace nb = nanobind;

/// The dtypes that an argument may have.
using DTypes = std::span<const DType>;

/// Views of a call's arrays, valid while it lives. It needs the GIL, but the views do not.
class Loan {
 public:
  /// `function` starts every error message.
  explicit Loan(std::string_view function) : function_(function) { arrays_.reserve(8); }

  TensorView read(std::string_view name, nb::handle array, DTypes allowed);
  MutableTensorView write(std::string_view name, nb::handle array, DTypes allowed);

 private:
  using Array = nb::ndarray<nb::ro>;

  TensorView view_of(std::string_view name, const Array& array, DTypes allowed) const;

  std::string_view function_;
  std::vector<Array> arrays_;
  bool has_tensors_ = false;
};

/// [B,S,H,D], or [S,H,D] for a batch of 1, as [B,H,S,D].
template <class View>
View by_head(const View& by_token) {
  return with_rank_4(by_token).transpose(1, 2);
}

/// Hands the memory to a PyTorch tensor if `like` is one, and otherwise to a NumPy array.
nb::object to_python(Tensor tensor, nb::handle like);

}  // namespace flashmoon::python
