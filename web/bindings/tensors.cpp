#include "tensors.h"

#include <algorithm>
#include <cstdlib>

#include "core/layout.h"
#include "gpu/js_driver.h"

namespace flashmoon::web {
namespace {

using js::Value;

constexpr int64_t kAlignment = 64;
constexpr int64_t kStorageUsage = 0x80;

struct ArrayType {
  DType dtype;
  std::string_view name;
  std::string_view array;
};

constexpr std::array<ArrayType, 8> kArrayTypes{{{DType::f32, "f32", "Float32Array"},
                                                {DType::f16, "f16", "Uint16Array"},
                                                {DType::bf16, "bf16", "Uint16Array"},
                                                {DType::f64, "f64", "Float64Array"},
                                                {DType::i32, "i32", "Int32Array"},
                                                {DType::i64, "i64", "BigInt64Array"},
                                                {DType::i8, "i8", "Int8Array"},
                                                {DType::boolean, "bool", "Uint8Array"}}};

const ArrayType& array_type(DType dtype) {
  return *std::ranges::find(kArrayTypes, dtype, &ArrayType::dtype);
}

std::string class_of(const Value& value) { return js::services().call("classOf", value).text(); }

/// A Uint8Array may hold the bytes of any dtype.
DType dtype_in_array(const Argument& tensor) {
  const std::string array = class_of(tensor["data"].value);
  const auto usual = std::ranges::find(kArrayTypes, array, &ArrayType::array);
  const bool is_half = array == "Float16Array";
  if (usual == kArrayTypes.end() && !is_half) {
    tensor["data"].refuse(
        "a Float32Array, Float16Array, Float64Array, Int32Array, BigInt64Array, Int8Array, "
        "Uint16Array or "
        "Uint8Array");
  }
  if (!tensor["dtype"]) {
    require(array != "Uint16Array", tensor.name,
            " is a Uint16Array, so it needs the dtype 'f16' or 'bf16'");
    return is_half ? DType::f16 : usual->dtype;
  }
  const DType dtype = dtype_named(tensor["dtype"]);
  require(is_half ? dtype == DType::f16 : array == "Uint8Array" || array == array_type(dtype).array,
          tensor.name, " has the dtype ", array_type(dtype).name, ", but its data is a ", array);
  return dtype;
}

Shape shape_of(const Argument& list) {
  const auto sizes = list.as<std::vector<int64_t>>();
  require(sizes.size() <= Shape::kMaxRank, list.name, " has ", sizes.size(), " axes; the most is ",
          Shape::kMaxRank);
  return Shape(sizes);
}

Layout layout_of(const Argument& tensor, DType dtype) {
  const Shape shape = shape_of(tensor["shape"]);
  const std::optional strides =
      tensor["strides"] ? std::optional(shape_of(tensor["strides"])) : std::nullopt;
  try {
    return strides ? Layout(dtype, shape, *strides) : Layout(dtype, shape);
  } catch (const Error& error) {
    fail(tensor.name, ": ", error.what());
  }
}

int64_t byte_offset_of(const Argument& tensor) {
  return tensor["byteOffset"].optional<int64_t>().value_or(0);
}

void check_properties(const Argument& tensor) {
  if (tensor.value.type() != js::Type::object || !tensor["data"]) {
    tensor.refuse("a tensor, { data, shape }");
  }
  // A result, which may have `lse`, can be the next call's input.
  tensor.allow_only({"data", "shape", "dtype", "strides", "byteOffset", "lse"});
}

void check_bounds(const Argument& tensor, const Layout& layout) {
  const int64_t size = tensor["data"].value["byteLength"].integer();
  const int64_t element = size_of(layout.dtype);
  if (!tensor["strides"] && !tensor["byteOffset"]) {
    require(size == layout.elements() * element, tensor.name, " has the shape ", layout.shape,
            ", which is ", layout.elements(), " elements, but its data has ", size / element);
    return;
  }
  const int64_t offset = byte_offset_of(tensor);
  const Range extent = byte_extent(layout);
  require(offset % element == 0, tensor.name, ".byteOffset is ", offset,
          ", which is not a multiple of its element's ", element, " bytes");
  require(offset + extent.begin >= 0 && offset + extent.end <= size, tensor.name, " spans bytes ",
          offset + extent.begin, " to ", offset + extent.end, ", but its data has ", size);
}

}  // namespace

DType dtype_named(const Argument& name) {
  const auto found = std::ranges::find(kArrayTypes, name.as<std::string>(), &ArrayType::name);
  if (found == kArrayTypes.end())
    name.refuse("'f32', 'f16', 'bf16', 'f64', 'i32', 'i64', 'i8' or 'bool'");
  return found->dtype;
}

Argument new_tensor(DType dtype, const Shape& shape, const Value& like) {
  const ArrayType& type = array_type(dtype);
  const bool is_half = dtype == DType::f16 && class_of(like["data"]) == "Float16Array";
  const Value data = js::services().call("newArray", is_half ? "Float16Array" : type.array,
                                         Layout(dtype, shape).elements());
  return {Value::object({{"data", data}, {"shape", Value::array(shape)}, {"dtype", type.name}}),
          "the result"};
}

ArrayTensor::ArrayTensor(const Argument& tensor) : name(tensor.name) {
  check_properties(tensor);
  const Layout layout = layout_of(tensor, dtype_in_array(tensor));
  check_bounds(tensor, layout);
  array = tensor["data"].value;
  view = {byte_offset_of(tensor), layout.dtype, layout.shape, layout.strides};
}

MutableTensorView HostTensors::stage(const ArrayTensor& tensor, bool copy) {
  const auto& [array, name, view] = tensor;
  const Range extent = byte_extent(view);
  const int64_t padded = round_up(extent.size() + 1, kAlignment);
  memory_.emplace_back(padded <= PTRDIFF_MAX ? std::aligned_alloc(kAlignment, padded) : nullptr,
                       std::free);
  auto* const lowest = static_cast<std::byte*>(memory_.back().get());
  if (lowest == nullptr) {
    throw OutOfMemory(
        concat("out of memory: ", name, " needs ", extent.size(),
               " bytes in the wasm heap, which holds 4 GiB in all and under 2 GiB for one tensor"));
  }
  bytes_ += extent.size();

  if (copy) {
    array.read_bytes(view.data + extent.begin, {lowest, static_cast<std::size_t>(extent.size())});
  }
  return {lowest - extent.begin, view.dtype, view.shape, view.strides};
}

MutableTensorView HostTensors::stage_output(const ArrayTensor& home, bool copy) {
  return outputs_.emplace_back(home, stage(home, copy)).second;
}

TensorView HostTensors::input_entries(const ArrayTensor& tensor, const std::set<int64_t>& entries) {
  const auto& view = tensor.view;
  if (view.elements() == 0) return input(tensor);
  const Range extent = byte_extent(view.slice(0, 0, 1));
  const bool are_interleaved = extent.size() > std::abs(view.strides[0]) * size_of(view.dtype);
  const MutableTensorView staged = stage(tensor, are_interleaved);
  if (are_interleaved) return staged;
  for (const int64_t entry : entries) {
    auto* const to = static_cast<std::byte*>(address_of(staged, entry)) + extent.begin;
    tensor.array.read_bytes(view.slice(0, entry, entry + 1).data + extent.begin,
                            {to, static_cast<std::size_t>(extent.size())});
  }
  return staged;
}

void HostTensors::write_back() const {
  for (const auto& [home, staged] : outputs_) {
    const MutableTensorView view = with_rank_4(staged);
    if (view.elements() == 0) continue;
    // The last axes, as far as they have no gaps, are written as one run.
    Shape runs = view.shape;
    int64_t run = 1;
    for (int axis = 3; axis >= 0 && (runs[axis] == 1 || view.strides[axis] == run); --axis) {
      run *= std::exchange(runs[axis], 1);
    }
    const auto run_bytes = static_cast<std::size_t>(run * size_of(view.dtype));
    for (int64_t index = 0; index < view.elements() / run; ++index) {
      const auto* const from = static_cast<const std::byte*>(address_of(
          view, index / (runs[1] * runs[2] * runs[3]), index / (runs[2] * runs[3]) % runs[1],
          index / runs[3] % runs[2], index % runs[3]));
      const int64_t distance = from - static_cast<const std::byte*>(view.data);
      home.array.write_bytes(home.view.data + distance, {from, run_bytes});
    }
  }
}

gpu::TensorView ResidentTensors::input(const Argument& tensor) {
  check_properties(tensor);
  const Argument data = tensor["data"];
  if (!js::services().call("isGpuBuffer", data.value).is_true()) data.refuse("a GPUBuffer");
  require((data.value["usage"].integer() & kStorageUsage) != 0, data.name,
          " lacks GPUBufferUsage.STORAGE");
  const Layout layout =
      layout_of(tensor, tensor["dtype"] ? dtype_named(tensor["dtype"]) : DType::f32);

  auto known = std::ranges::find_if(
      buffers_, [&](const auto& buffer) { return buffer.first.is_same(data.value); });
  if (known == buffers_.end()) {
    known = buffers_.emplace(known, data.value, gpu::adopt(device_, data.value));
  }
  return {{known->second, byte_offset_of(tensor)}, layout.dtype, layout.shape, layout.strides};
}

}  // namespace flashmoon::web
