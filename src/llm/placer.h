// Gives a checkpoint's tensors their memory on a backend, and lists what must be copied there.
#pragma once

#include "llm/backend.h"

namespace flashmoon::llm {

/// q8, q4, or nothing for the checkpoint's own types.
using Quantization = std::optional<DType>;

/// A stored matrix [outputs,inputs] and its bias, by their name without ".weight" and ".bias".
struct Projection {
  /// A larger one that some checkpoints have instead, and where in its outputs this one starts.
  struct Whole {
    std::string name;
    int64_t outputs = 0;
    int64_t first = 0;
  };

  std::string name;
  int64_t outputs = 0;
  /// Whether it does far more harm in 4 bits than its size would suggest, and so keeps 8.
  bool is_sensitive = false;
  RowOrder order{};
  std::optional<Whole> whole{};
};

struct SmallTensor {
  std::string name;
  Shape shape;
  Adjustment adjust = nullptr;
  /// Of its elements.
  RowOrder order{};
};

/// Notes that these may be stored as one, called `name`.
void may_be_fused(const std::string& name, std::span<Projection> projections);

class Placer {
 public:
  /// Without a backend, the operands have their layouts and no memory.
  Placer(const Checkpoint& checkpoint, Quantization quantization, const Backend* backend);

  /// The tensors as f32, end to end.
  Operand floats(const std::vector<SmallTensor>& tensors);
  /// In its stored type, where that serves: a GEMV reads a norm as often as its input.
  Operand vector(const SmallTensor& tensor);
  /// The matrices, one below another.
  ops::Weight weight(const std::vector<Projection>& projections, int64_t inputs);
  /// Only the first `rows` of a matrix.
  ops::Weight first_rows(const Projection& projection, int64_t inputs, int64_t rows);
  Operand bias(const std::vector<Projection>& projections);

  std::vector<Transfer> take_transfers() { return std::move(transfers_); }

 private:
  /// Gives them their places.
  Operand join(std::vector<Transfer> vectors, DType dtype = DType::f32);
  /// Its weight; or with no inputs, its bias.
  StoredTensor find(const Projection& projection, std::optional<int64_t> inputs) const;
  Matrix matrix(const Projection& projection, int64_t inputs) const;
  ops::Weight stack(std::span<const Matrix> matrices);

  const Checkpoint& checkpoint_;
  Quantization quantization_;
  const Backend* backend_;
  std::vector<Transfer> transfers_;
};

}  // namespace flashmoon::llm
