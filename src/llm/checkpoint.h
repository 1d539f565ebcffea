// Finds the tensors that a model's config calls for, as transformers would.
#pragma once

#include <functional>
#include <string>

#include "core/arithmetic.h"
#include "flashmoon/tensor.h"
#include "llm/config.h"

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

/// A stored head that differs from the embedding wins over the config, whose `tied_embeddings` is
/// then cleared. Finding that out is all that tensors are read for.
Async<Checkpoint> open_checkpoint(const Sources& files, Config& config,
                                  const Warn& warn = ignore_warning);

}  // namespace flashmoon::llm
