#include "llm/placer.h"

#include "core/message.h"
#include "core/quantized.h"

namespace flashmoon::llm {

void may_be_fused(const std::string& name, std::span<Projection> projections) {
  int64_t outputs = 0;
  for (const Projection& projection : projections) outputs += projection.outputs;
  for (int64_t first = 0; Projection& projection : projections) {
    projection.whole = {name, outputs, first};
    first += projection.outputs;
  }
}

Placer::Placer(const Checkpoint& checkpoint, Quantization quantization, const Backend* backend)
    : checkpoint_(checkpoint), quantization_(quantization), backend_(backend) {
  require(!quantization || quantization == DType::q8 || quantization == DType::q4,
          "weights can be quantized to q8 or q4, not ", quantization.value_or(DType::q8));
}

Operand Placer::floats(const std::vector<SmallTensor>& tensors) {
  std::vector<Transfer> vectors;
  for (const auto& [name, shape, adjust, order] : tensors) {
    StoredTensor flat = checkpoint_.find(name, shape);
    flat.shape = {Layout(flat.dtype, shape).elements()};
    vectors.push_back({flat.in_order(order), {}, adjust});
  }
  return join(std::move(vectors));
}

Operand Placer::vector(const SmallTensor& tensor) {
  const StoredTensor stored = checkpoint_.find(tensor.name, tensor.shape).in_order(tensor.order);
  const bool serves = tensor.adjust == nullptr && stored.dtype != DType::f64;
  return join({{stored, {}, tensor.adjust}}, serves ? stored.dtype : DType::f32);
}

ops::Weight Placer::weight(const std::vector<Projection>& projections, int64_t inputs) {
  std::vector<Matrix> matrices;
  matrices.reserve(projections.size());
  for (const Projection& projection : projections) matrices.push_back(matrix(projection, inputs));
  return stack(matrices);
}

ops::Weight Placer::first_rows(const Projection& projection, int64_t inputs, int64_t rows) {
  const auto [stored, dtype] = matrix(projection, inputs);
  return stack({{Matrix{stored.rows({0, rows}), dtype}}});
}

Operand Placer::bias(const std::vector<Projection>& projections) {
  std::vector<Transfer> vectors;
  vectors.reserve(projections.size());
  for (const Projection& projection : projections) vectors.push_back({find(projection, {}), {}});
  return join(std::move(vectors));
}

Operand Placer::join(std::vector<Transfer> vectors, DType dtype) {
  Shape shape{0};
  for (const Transfer& vector : vectors) shape[0] += vector.from.shape[0];
  Operand joined = backend_ != nullptr ? backend_->alloc(dtype, shape) : Operand({}, dtype, shape);
  for (int64_t begin = 0; Transfer& vector : vectors) {
    vector.to = joined.slice(0, begin, begin + vector.from.shape[0]);
    begin += vector.from.shape[0];
    transfers_.push_back(std::move(vector));
  }
  return joined;
}

StoredTensor Placer::find(const Projection& projection, std::optional<int64_t> inputs) const {
  const bool is_fused =
      projection.whole && checkpoint_.contains(projection.whole->name + ".weight");
  const auto [name, outputs, first] =
      is_fused ? *projection.whole : Projection::Whole{projection.name, projection.outputs};
  const StoredTensor whole = inputs ? checkpoint_.find(name + ".weight", {outputs, *inputs})
                                    : checkpoint_.find(name + ".bias", {outputs});
  return whole.rows({first, first + projection.outputs}).in_order(projection.order);
}

Matrix Placer::matrix(const Projection& projection, int64_t inputs) const {
  const StoredTensor stored = find(projection, inputs);
  if (!quantization_ || stored.blocks != nullptr || inputs % kBlockWidth != 0) {
    // No kernel reads f64.
    return {stored, stored.dtype == DType::f64 ? DType::f32 : stored.dtype};
  }
  return {stored, projection.is_sensitive ? DType::q8 : *quantization_};
}

ops::Weight Placer::stack(std::span<const Matrix> matrices) {
  if (backend_ != nullptr) return backend_->place(matrices, transfers_);
  ops::Weight weight;
  for (const auto& [stored, dtype] : matrices) {
    transfers_.push_back({stored, weight.emplace_back(Operand({}, dtype, stored.shape))});
  }
  return weight;
}

}  // namespace flashmoon::llm
