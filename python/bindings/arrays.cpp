#include "arrays.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/message.h"
#include "pytorch.h"

namespace flashmoon::python {
namespace {

using Code = nb::dlpack::dtype_code;

nb::dlpack::dtype to_dlpack(DType dtype) {
  const Code code = dtype == DType::boolean ? Code::Bool
                    : dtype == DType::bf16  ? Code::Bfloat
                    : dtype == DType::i32 || dtype == DType::i64 || dtype == DType::i8
                        ? Code::Int
                        : Code::Float;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

/// In the manner of DType's names, for any type that DLPack has.
std::string name_of(nb::dlpack::dtype dtype) {
  switch (static_cast<Code>(dtype.code)) {
    case Code::Bool: return to_string(DType::boolean);
    case Code::Int: return concat("i", dtype.bits);
    case Code::UInt: return concat("u", dtype.bits);
    case Code::Bfloat: return concat("bf", dtype.bits);
    case Code::Complex: return concat("complex", dtype.bits);
    default: return concat("f", dtype.bits);
  }
}

/// "f32, f16 or bf16"
std::string choices(DTypes dtypes) {
  std::string text;
  for (const DType dtype : dtypes) {
    text += concat(text.empty() ? "" : dtype == dtypes.back() ? " or " : ", ", dtype);
  }
  return text;
}

/// Such as "list", or "ndarray of >f4".
std::string describe(nb::handle object) {
  const std::string type = nb::inst_name(object).c_str();
  const nb::object dtype = nb::getattr(object, "dtype", nb::none());
  return dtype.is_none() ? type : concat(type, " of ", nb::str(dtype).c_str());
}

}  // namespace

TensorView Loan::read(std::string_view name, nb::handle array, DTypes allowed) {
  const PyTorch* torch = PyTorch::owner_of(array);
  if (torch && !std::exchange(has_tensors_, true)) {
    require(!torch->is_traced(array), function_,
            ": this call cannot be traced or exported, since the graph would hold its result as a "
            "constant");
  }
  const nb::object shared = torch ? torch->share(function_, name, array) : nb::borrow(array);
  Array borrowed;
  if (array.is_none() || !nb::try_cast(shared, borrowed, /*convert=*/false)) {
    throw nb::type_error(concat(function_, ": ", name, " is ", describe(array),
                                ", but must be an array that DLPack can share")
                             .c_str());
  }
  arrays_.push_back(std::move(borrowed));
  return view_of(name, arrays_.back(), allowed);
}

MutableTensorView Loan::write(std::string_view name, nb::handle array, DTypes allowed) {
  const TensorView view = read(name, array, allowed);
  if (const PyTorch* torch = PyTorch::owner_of(array)) {
    torch->mark_as_changed(array);
  } else {
    nb::ndarray<> writable;
    require(nb::try_cast(array, writable, /*convert=*/false), function_, ": ", name,
            " is read-only");
  }
  return {const_cast<void*>(view.data), view.dtype, view.shape, view.strides};
}

TensorView Loan::view_of(std::string_view name, const Array& array, DTypes allowed) const {
  const auto dtype = std::ranges::find(allowed, array.dtype(), to_dlpack);
  if (dtype == allowed.end()) {
    throw nb::type_error(concat(function_, ": ", name, " is ", name_of(array.dtype()),
                                ", but must be ", choices(allowed))
                             .c_str());
  }
  require(array.device_type() == nb::device::cpu::value ||
              array.device_type() == nb::device::cuda_host::value,
          function_, ": ", name, " must be in the host's memory, but its DLPack device type is ",
          array.device_type());
  require(array.ndim() <= Shape::kMaxRank, function_, ": ", name, " has ", array.ndim(),
          " axes, but must have at most ", Shape::kMaxRank);
  return {array.data(), *dtype, Shape(std::span(array.shape_ptr(), array.ndim())),
          Strides(std::span(array.stride_ptr(), array.ndim()))};
}

nb::object to_python(Tensor tensor, nb::handle like) {
  const MutableTensorView view = tensor.view();
  std::array<std::size_t, Shape::kMaxRank> sizes{};
  std::ranges::copy(view.shape, sizes.begin());
  const nb::capsule owner(new Tensor(std::move(tensor)),
                          [](void* owned) noexcept { delete static_cast<Tensor*>(owned); });
  const nb::ndarray<> array(view.data, view.shape.rank(), sizes.data(), owner, nullptr,
                            to_dlpack(view.dtype));
  if (const PyTorch* torch = PyTorch::owner_of(like)) return torch->from_capsule(nb::cast(array));
  if (view.dtype == DType::bf16) {
    throw nb::type_error("the result would be bf16, which NumPy lacks: give a PyTorch tensor");
  }
  return nb::cast(nb::ndarray<nb::numpy>(array));
}

}  // namespace flashmoon::python
