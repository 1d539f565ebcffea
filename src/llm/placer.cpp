#include "llm/placer.h"

#include "core/message.h"
#include "core/quantized.h"

namespace flashmoon::llm {
namespace {

/// No kernel reads f64.
DType held_as(const StoredTensor& stored) {
  return stored.dtype == DType::f64 ? DType::f32 : stored.dtype;
}

}  // namespace

Placer::Placer(const Checkpoint& checkpoint, Quantization quantization, const Backend* backend)
    : checkpoint_(checkpoint), quantization_(quantization), backend_(backend) {
  require(!quantization || quantization == DType::q8 || quantization == DType::q4,
          "weights can be quantized to q8 or q4, not ", quantization.value_or(DType::q8));
}

Operand Placer::vector(const std::string& name, int64_t length) {
  const StoredTensor stored = checkpoint_(name + ".weight", {length});
  transfers_.push_back({stored, alloc(held_as(stored), length)});
  return transfers_.back().to;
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
  int64_t length = 0;
  for (const Projection& projection : projections) length += projection.outputs;
  Operand joined = alloc(DType::f32, length);
  for (int64_t begin = 0; const Projection& projection : projections) {
    transfers_.push_back({checkpoint_(projection.name + ".bias", {projection.outputs}),
                          joined.slice(0, begin, begin + projection.outputs)});
    begin += projection.outputs;
  }
  return joined;
}

Operand Placer::alloc(DType dtype, int64_t length) const {
  return backend_ != nullptr ? backend_->alloc(dtype, {length}) : Operand({}, dtype, {length});
}

Matrix Placer::matrix(const Projection& projection, int64_t inputs) const {
  const StoredTensor stored =
      checkpoint_(projection.name + ".weight", {projection.outputs, inputs});
  if (!quantization_ || inputs % kBlockWidth != 0) return {stored, held_as(stored)};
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
