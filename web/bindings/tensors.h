// JavaScript's tensors, { data, shape, dtype?, strides?, byteOffset? }, as the core's views.
#pragma once

#include <memory>
#include <set>

#include "argument.h"
#include "core/precision.h"
#include "flashmoon/gpu.h"

namespace flashmoon::web {

DType dtype_named(const Argument& name);

inline Precision precision_of(const Argument& name) {
  return precision_named(name.optional<std::string>().value_or("auto"));
}

/// A tensor of zeros. Its 16-bit floats are a Float16Array if those of `like` are.
Argument new_tensor(DType dtype, const Shape& shape, const js::Value& like = {});

/// A tensor that is still in its typed array. Its address is a byte offset there.
struct ArrayTensor {
  explicit ArrayTensor(const Argument& tensor);

  js::Value array;
  std::string name;
  BasicView<std::int64_t> view;
};

/// Tensors in typed arrays, copied to the heap for the length of one call.
class HostTensors {
 public:
  using Input = TensorView;
  using Output = MutableTensorView;

  Input input(const ArrayTensor& tensor) { return stage(tensor, true); }
  Input input(const Argument& tensor) { return input(ArrayTensor(tensor)); }
  /// For a call that reads only these entries of the first axis.
  Input input_entries(const ArrayTensor& tensor, const std::set<std::int64_t>& entries);
  /// For a call that writes every element and reads none.
  Output output(const ArrayTensor& tensor) { return stage_output(tensor, false); }
  Output output(const Argument& tensor) { return output(ArrayTensor(tensor)); }
  Output updated(const Argument& tensor) { return stage_output(ArrayTensor(tensor), true); }

  /// Copies the outputs to their arrays, and leaves the gaps between their elements alone.
  void write_back() const;

  std::int64_t bytes() const { return bytes_; }

 private:
  MutableTensorView stage(const ArrayTensor& tensor, bool copy);
  MutableTensorView stage_output(const ArrayTensor& home, bool copy);

  std::vector<std::unique_ptr<void, void (*)(void*)>> memory_;
  std::vector<std::pair<ArrayTensor, MutableTensorView>> outputs_;
  std::int64_t bytes_ = 0;
};

/// Tensors in the caller's GPUBuffers.
class ResidentTensors {
 public:
  using Input = gpu::TensorView;
  using Output = gpu::TensorView;

  explicit ResidentTensors(gpu::Device device) : device_(std::move(device)) {}

  Input input(const Argument& tensor);
  Output output(const Argument& tensor) { return input(tensor); }
  Output updated(const Argument& tensor) { return input(tensor); }

 private:
  gpu::Device device_;
  /// One Buffer for each GPUBuffer, so that the core can tell when tensors share one.
  std::vector<std::pair<js::Value, gpu::Buffer>> buffers_;
};

}  // namespace flashmoon::web
