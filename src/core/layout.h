// Questions about strided layouts that kernels and their validation ask.
#pragma once

#include <cstddef>

#include "core/arithmetic.h"
#include "flashmoon/tensor.h"

namespace flashmoon {

/// f32, f16 or bf16: the types that kernels read and write.
constexpr bool is_storage_float(DType dtype) {
  return dtype == DType::f32 || dtype == DType::f16 || dtype == DType::bf16;
}

/// The bytes from the lowest element to past the highest, relative to element [0, ..., 0].
Range byte_extent(const Layout& layout);

/// False if the strides may send two indices to one element.
bool has_distinct_elements(const Layout& layout);

/// Whether the two views' byte extents meet.
bool overlap(const TensorView& a, const TensorView& b);

/// Whether NumPy would broadcast `from` to `to`.
bool broadcasts(const Shape& from, const Shape& to);

/// Strides that present `layout` as a shape that it broadcasts to: 0 on each repeated axis.
Strides broadcast_strides(const Layout& layout, const Shape& shape);

template <class View>
View broadcast(const View& view, const Shape& shape) {
  return {view.data, view.dtype, shape, broadcast_strides(view, shape)};
}

/// The view with each broadcast axis cut to one entry.
template <class View>
View without_repeats(View view) {
  for (int axis = 0; axis < view.shape.rank(); ++axis) {
    if (view.strides[axis] == 0 && view.shape[axis] > 1) view.shape[axis] = 1;
  }
  return view;
}

/// The same elements with axes of size 1 in front.
template <class View>
View with_rank_4(View view) {
  Shape shape{1, 1, 1, 1};
  Strides strides{0, 0, 0, 0};
  const int added = Shape::kMaxRank - view.shape.rank();
  for (int axis = added; axis < Shape::kMaxRank; ++axis) {
    shape[axis] = view.shape[axis - added];
    strides[axis] = view.strides[axis - added];
  }
  view.shape = shape;
  view.strides = strides;
  return view;
}

/// The address of an element. Indices left out are 0.
template <class Pointer>
Pointer address_of(const BasicView<Pointer>& view, int64_t i0, int64_t i1 = 0, int64_t i2 = 0,
                   int64_t i3 = 0) {
  using Byte = std::conditional_t<std::same_as<Pointer, void*>, std::byte, const std::byte>;
  const Strides& s = view.strides;
  const int64_t index = i0 * s[0] + i1 * s[1] + i2 * s[2] + i3 * s[3];
  return static_cast<Byte*>(view.data) + index * size_of(view.dtype);
}

}  // namespace flashmoon
