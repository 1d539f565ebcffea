#include "core/layout.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/message.h"
#include "core/quantized.h"

namespace flashmoon {
namespace {

// Element counts and distances stay below this, so that sums of four of them, in bytes, fit.
constexpr double kMaxElements = 0x1p56;

void check_sizes(const Shape& shape) {
  double count = 1;
  for (const int64_t size : shape) {
    require(size >= 0, "shape ", shape, " has a negative size");
    count *= static_cast<double>(std::max<int64_t>(size, 1));
  }
  require(count < kMaxElements, "shape ", shape, " has too many elements");
}

void check_tiles(const Layout& layout) {
  if (!is_quantized(layout.dtype)) return;
  const int64_t span = packing_of(layout.dtype).span_width();
  require(layout.shape.rank() == 2 && layout.shape[1] % span == 0 && layout.is_contiguous(), "a ",
          layout.dtype, " tensor is a contiguous matrix whose width is a multiple of ", span,
          ", not ", layout.shape, " with strides ", layout.strides);
}

void check_axis(const Shape& shape, int axis) {
  require(axis >= 0 && axis < shape.rank(), "shape ", shape, " has no axis ", axis);
}

}  // namespace

Shape::Shape(std::span<const int64_t> sizes) : rank_(static_cast<int>(sizes.size())) {
  require(sizes.size() <= kMaxRank, "a shape has at most ", kMaxRank, " axes, not ", sizes.size());
  std::ranges::copy(sizes, sizes_.begin());
}

std::string to_string(const Shape& shape) {
  std::string sizes;
  for (const int64_t size : shape) sizes += concat(sizes.empty() ? "" : ", ", size);
  return concat("[", sizes, "]");
}

Layout::Layout(DType dtype, const Shape& shape) : dtype(dtype), shape(shape), strides(shape) {
  check_sizes(shape);
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  check_tiles(*this);
}

Layout::Layout(DType dtype, const Shape& shape, const Strides& strides)
    : dtype(dtype), shape(shape), strides(strides) {
  check_sizes(shape);
  require(strides.rank() == shape.rank(), "strides ", strides, " do not match shape ", shape);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const double reach = static_cast<double>(strides[axis]) * static_cast<double>(shape[axis]);
    require(std::abs(reach) < kMaxElements, "strides ", strides, " overflow for shape ", shape);
  }
  check_tiles(*this);
}

int64_t Layout::elements() const {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

int64_t Layout::bytes() const {
  if (!is_quantized(dtype)) return elements() * size_of(dtype);
  return ceil_div(shape[0], kBandRows) * packing_of(dtype).band_bytes(shape[1]);
}

bool Layout::is_contiguous() const {
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] > 1 && strides[axis] != stride) return elements() == 0;
    stride *= shape[axis];
  }
  return true;
}

int64_t Layout::narrow(int axis, int64_t begin, int64_t end) {
  check_axis(shape, axis);
  require(0 <= begin && begin <= end && end <= shape[axis], "slice ", begin, "..", end,
          " is outside axis ", axis, " of shape ", shape);
  shape[axis] = end - begin;
  if (!is_quantized(dtype)) return elements() == 0 ? 0 : begin * strides[axis] * size_of(dtype);
  require(axis == 0 && begin % kBandRows == 0, "a ", dtype,
          " tensor is sliced by rows from a multiple of 16, not on axis ", axis, " from ", begin);
  return Layout(dtype, {begin, shape[1]}).bytes();
}

void Layout::swap_axes(int a, int b) {
  check_axis(shape, a);
  check_axis(shape, b);
  std::swap(shape[a], shape[b]);
  std::swap(strides[a], strides[b]);
  check_tiles(*this);
}

Range byte_extent(const Layout& layout) {
  if (layout.elements() == 0) return {};
  if (is_quantized(layout.dtype)) return {0, layout.bytes()};
  Range extent{0, 1};
  for (int axis = 0; axis < layout.shape.rank(); ++axis) {
    const int64_t reach = (layout.shape[axis] - 1) * layout.strides[axis];
    (reach < 0 ? extent.begin : extent.end) += reach;
  }
  return {extent.begin * size_of(layout.dtype), extent.end * size_of(layout.dtype)};
}

bool has_distinct_elements(const Layout& layout) {
  if (layout.elements() == 0) return true;
  // Each axis must step past all that the axes with smaller strides span.
  std::array<std::pair<int64_t, int64_t>, Shape::kMaxRank> axes{};
  for (int axis = 0; axis < layout.shape.rank(); ++axis) {
    axes[axis] = {std::abs(layout.strides[axis]), layout.shape[axis]};
  }
  std::ranges::sort(axes);
  int64_t span = 0;
  for (const auto& [stride, size] : axes) {
    if (size <= 1) continue;
    if (stride <= span) return false;
    span += (size - 1) * stride;
  }
  return true;
}

bool overlap(const TensorView& a, const TensorView& b) {
  const auto distance = static_cast<int64_t>(std::uint64_t{std::bit_cast<std::uintptr_t>(b.data)} -
                                             std::bit_cast<std::uintptr_t>(a.data));
  const Range other = byte_extent(b);
  return !(byte_extent(a) & Range{other.begin + distance, other.end + distance}).empty();
}

bool broadcasts(const Shape& from, const Shape& to) {
  return from.rank() <= to.rank() &&
         std::equal(from.begin(), from.end(), to.end() - from.rank(),
                    [](int64_t size, int64_t wanted) { return size == 1 || size == wanted; });
}

Strides broadcast_strides(const Layout& layout, const Shape& shape) {
  Strides strides = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int own = axis - (shape.rank() - layout.shape.rank());
    strides[axis] = own < 0 || layout.shape[own] == 1 ? 0 : layout.strides[own];
  }
  return strides;
}

}  // namespace flashmoon
