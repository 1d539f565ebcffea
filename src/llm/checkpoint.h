// A model's tensors as they are stored, by the names that transformers gives them.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/arithmetic.h"
#include "flashmoon/tensor.h"
#include "llm/source.h"
#include "ops/gguf_types.h"

namespace flashmoon::llm {

/// Of each run of `period` stored rows, those that are taken, in their new order.
struct RowOrder {
  int64_t period = 1;
  std::vector<int64_t> taken{0};
};

/// Bytes of a file. A row is an index of the first axis.
struct StoredTensor {
  std::shared_ptr<const Source> file;
  int64_t offset = 0;
  /// With `blocks`, the type that those are repacked as.
  DType dtype = DType::f32;
  Shape shape;
  std::string name{};
  /// GGUF's quantized blocks, if it is made of them.
  const ops::GgufType* blocks = nullptr;
  /// With an order, `offset` is the start of a run, of which the first `skipped` are left out.
  std::shared_ptr<const RowOrder> order{};
  int64_t skipped = 0;

  /// Whether the bytes at `offset` are the tensor as ops take it.
  bool is_plain() const { return blocks == nullptr && !order; }
  /// From `offset` to the end of what must be read.
  int64_t bytes() const;

  StoredTensor rows(Range range) const;
  /// For a tensor that has no order yet, and is whole runs.
  StoredTensor in_order(RowOrder wanted) const;

  /// The rows one after another, each as it is stored. They lie in `buffer`, which may grow.
  Async<std::span<const std::byte>> read(std::vector<std::byte>& buffer) const;

 private:
  int64_t row_bytes() const;
};

struct Checkpoint {
  /// Throws if the tensor is absent, holds no numbers or has another shape.
  std::function<StoredTensor(const std::string& name, const Shape& shape)> find;
  /// Is asked only about tensors that a model can do without.
  std::function<bool(const std::string& name)> contains = [](const std::string&) { return false; };
};

inline constexpr const char* kEmbeddingName = "model.embed_tokens";
inline constexpr const char* kHeadName = "lm_head";

}  // namespace flashmoon::llm
