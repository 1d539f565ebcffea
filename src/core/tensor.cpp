#include "flashmoon/tensor.h"

#include <cstdlib>
#include <cstring>
#include <limits>

#include "core/element.h"
#include "core/layout.h"
#include "core/message.h"

namespace flashmoon {
namespace {

constexpr std::size_t kCacheLine = 64;

void copy_row(std::byte* to, const Layout& to_layout, const std::byte* from,
              const Layout& from_layout) {
  const int64_t count = to_layout.shape[3];
  const int64_t size = size_of(to_layout.dtype);
  const int64_t to_step = to_layout.strides[3] * size;
  const int64_t from_step = from_layout.strides[3] * size_of(from_layout.dtype);
  if (to_layout.dtype != from_layout.dtype) {
    for (int64_t i = 0; i < count; ++i) {
      const double value = load_element(from + i * from_step, from_layout.dtype);
      store_element(to + i * to_step, to_layout.dtype, value);
    }
  } else if (to_step == size && from_step == size) {
    std::memcpy(to, from, count * size);
  } else {
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, size);
  }
}

}  // namespace

Tensor::Tensor(DType dtype, const Shape& shape) : view_(nullptr, dtype, shape) {
  const std::uint64_t bytes = view_.bytes();
  // calloc takes large blocks from the system already zero, so untouched pages cost nothing.
  std::size_t space = bytes + kCacheLine;
  if (bytes < std::numeric_limits<std::size_t>::max() / 2) memory_.reset(std::calloc(space, 1));
  if (!memory_) {
    throw OutOfMemory(
        concat("out of memory: a ", dtype, " tensor of shape ", shape, " needs ", bytes, " bytes"));
  }
  view_.data = memory_.get();
  std::align(kCacheLine, bytes, view_.data, space);
}

void Tensor::Free::operator()(void* memory) const { std::free(memory); }

std::size_t Tensor::count_of(DType expected) const {
  require(dtype() == expected, "the tensor holds ", dtype(), ", not ", expected);
  return view_.elements();
}

void copy(const MutableTensorView& to, const TensorView& from) {
  require(to.shape == from.shape, "copy: from shape ", from.shape, " to shape ", to.shape);
  if (to.elements() == 0) return;
  require(to.data != nullptr && from.data != nullptr, "copy: a view has no data");
  if (to.dtype == from.dtype && to.is_contiguous() && from.is_contiguous()) {
    std::memcpy(to.data, from.data, to.bytes());
    return;
  }
  const MutableTensorView target = with_rank_4(to);
  const TensorView source = with_rank_4(from);
  for (int64_t a = 0; a < target.shape[0]; ++a) {
    for (int64_t b = 0; b < target.shape[1]; ++b) {
      for (int64_t c = 0; c < target.shape[2]; ++c) {
        copy_row(static_cast<std::byte*>(address_of(target, a, b, c)), target,
                 static_cast<const std::byte*>(address_of(source, a, b, c)), source);
      }
    }
  }
}

Tensor convert(const TensorView& from, DType dtype) {
  Tensor converted(dtype, from.shape);
  copy(converted, from);
  return converted;
}

}  // namespace flashmoon
