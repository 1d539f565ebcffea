// Finds a model's tensors in its safetensors files, without reading them.
#pragma once

#include <functional>
#include <string>

#include "core/arithmetic.h"
#include "flashmoon/tensor.h"
#include "llm/source.h"

namespace flashmoon::llm {

/// Contiguous bytes of a file.
struct StoredTensor {
  std::shared_ptr<const Source> file;
  int64_t offset = 0;
  DType dtype = DType::f32;
  Shape shape;
  std::string name{};

  int64_t bytes() const { return Layout(dtype, shape).bytes(); }

  /// Part of the first axis.
  StoredTensor rows(Range range) const {
    StoredTensor part = *this;
    part.offset += range.begin * (bytes() / shape[0]);
    part.shape[0] = range.size();
    return part;
  }
};

/// Gives a float tensor by name. Throws if it is absent or has another shape.
using Checkpoint = std::function<StoredTensor(const std::string& name, const Shape& shape)>;

/// From model.safetensors.index.json and the shards that it names, or else model.safetensors.
Async<Checkpoint> open_checkpoint(const Sources& files);

}  // namespace flashmoon::llm
