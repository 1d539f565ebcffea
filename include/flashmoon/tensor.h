// Element types, shapes, strided views and an owning tensor.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "flashmoon/error.h"

namespace flashmoon {

/// `boolean` is one byte, and any value but 0 is true. q8 and q4 are for the weights of ops.h: such
/// a tensor is a contiguous matrix, and can be sliced only by rows, starting at a multiple of 16.
/// i8 is for the keys and values of attention, with scales beside them. Values from 64 on are the
/// library's own.
enum class DType : std::uint8_t { f32, f16, bf16, f64, i32, i64, boolean, q8, q4, i8 };

/// The bytes of one element. Throws for q8 and q4.
std::int64_t size_of(DType dtype);
std::string to_string(DType dtype);

/// The C++ types that have a DType. Address f16 and bf16 through `void*`.
template <class T>
concept Element =
    std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, std::int32_t> ||
    std::same_as<T, std::int64_t> || std::same_as<T, std::int8_t> || std::same_as<T, bool>;

template <Element T>
inline constexpr DType dtype_of = std::same_as<T, float>          ? DType::f32
                                  : std::same_as<T, double>       ? DType::f64
                                  : std::same_as<T, std::int32_t> ? DType::i32
                                  : std::same_as<T, std::int64_t> ? DType::i64
                                  : std::same_as<T, std::int8_t>  ? DType::i8
                                                                  : DType::boolean;

/// One number for each of up to four axes, outermost first.
class Shape {
 public:
  static constexpr int kMaxRank = 4;

  Shape() = default;
  Shape(std::initializer_list<std::int64_t> sizes)
      : Shape(std::span(sizes.begin(), sizes.size())) {}
  explicit Shape(std::span<const std::int64_t> sizes);

  int rank() const { return rank_; }
  std::int64_t operator[](int axis) const { return sizes_[axis]; }
  std::int64_t& operator[](int axis) { return sizes_[axis]; }
  const std::int64_t* begin() const { return sizes_.data(); }
  const std::int64_t* end() const { return sizes_.data() + rank_; }
  bool operator==(const Shape&) const = default;

 private:
  std::array<std::int64_t, kMaxRank> sizes_{};
  int rank_ = 0;
};

/// Steps between neighbours on each axis, in elements. They may be zero or negative.
using Strides = Shape;

std::string to_string(const Shape& shape);

/// How a tensor's elements lie in memory.
struct Layout {
  DType dtype = DType::f32;
  Shape shape;
  Strides strides;

  Layout() = default;
  /// Row-major with no gaps.
  Layout(DType dtype, const Shape& shape);
  Layout(DType dtype, const Shape& shape, const Strides& strides);

  std::int64_t elements() const;
  /// What a contiguous tensor of this type and shape takes.
  std::int64_t bytes() const;
  bool is_contiguous() const;

 protected:
  /// Returns the distance in bytes from the old first element to the new one.
  std::int64_t narrow(int axis, std::int64_t begin, std::int64_t end);
  void swap_axes(int a, int b);
};

/// A layout at an address, on the host or on a GPU. Slicing and transposing copy nothing.
template <class Address>
struct BasicView : Layout {
  Address data{};  ///< Where element [0, ..., 0] is.

  BasicView() = default;
  BasicView(Address data, DType dtype, const Shape& shape)
      : Layout(dtype, shape), data(std::move(data)) {}
  BasicView(Address data, DType dtype, const Shape& shape, const Strides& strides)
      : Layout(dtype, shape, strides), data(std::move(data)) {}

  template <class T>
    requires Element<std::remove_const_t<T>> && std::convertible_to<T*, Address>
  BasicView(T* data, const Shape& shape)
      : BasicView(data, dtype_of<std::remove_const_t<T>>, shape) {}

  template <std::convertible_to<Address> Other>
  BasicView(const BasicView<Other>& other) : Layout(other), data(other.data) {}

  /// Indices `begin` up to but not including `end` of one axis.
  BasicView slice(int axis, std::int64_t begin, std::int64_t end) const {
    BasicView part = *this;
    const std::int64_t bytes = part.narrow(axis, begin, end);
    if constexpr (std::is_pointer_v<Address>) {
      using Byte = std::conditional_t<std::same_as<Address, void*>, std::byte, const std::byte>;
      part.data = static_cast<Byte*>(data) + bytes;
    } else {
      part.data = data + bytes;
    }
    return part;
  }

  /// Exchanges two axes: `transpose(1, 2)` presents [B,S,H,D] as [B,H,S,D].
  BasicView transpose(int a, int b) const {
    BasicView swapped = *this;
    swapped.swap_axes(a, b);
    return swapped;
  }
};

/// Views of host memory. They own nothing.
using TensorView = BasicView<const void*>;
using MutableTensorView = BasicView<void*>;

/// Contiguous host memory that it owns. It converts to a view wherever one is expected.
class Tensor {
 public:
  /// All zeros.
  Tensor(DType dtype, const Shape& shape);

  DType dtype() const { return view_.dtype; }
  const Shape& shape() const { return view_.shape; }

  TensorView view() const { return view_; }
  MutableTensorView view() { return view_; }
  operator TensorView() const { return view_; }
  operator MutableTensorView() & { return view_; }

  std::span<std::byte> bytes() { return {static_cast<std::byte*>(view_.data), byte_count()}; }
  std::span<const std::byte> bytes() const {
    return {static_cast<const std::byte*>(view_.data), byte_count()};
  }

  /// The elements in row-major order. Throws unless T is the tensor's type.
  template <Element T>
  std::span<T> values() {
    return {static_cast<T*>(view_.data), count_of(dtype_of<T>)};
  }
  template <Element T>
  std::span<const T> values() const {
    return {static_cast<const T*>(view_.data), count_of(dtype_of<T>)};
  }

 private:
  struct Free {
    void operator()(void* memory) const;
  };

  std::size_t byte_count() const { return static_cast<std::size_t>(view_.bytes()); }
  std::size_t count_of(DType expected) const;

  MutableTensorView view_;
  std::unique_ptr<void, Free> memory_;
};

/// Copies between views of one shape that do not overlap. Floats round to nearest.
void copy(const MutableTensorView& to, const TensorView& from);

/// A contiguous copy with elements of type `dtype`.
Tensor convert(const TensorView& from, DType dtype);

}  // namespace flashmoon
