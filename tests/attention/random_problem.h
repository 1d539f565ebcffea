// Random shapes, dtypes, strides and options.
#pragma once

#include "flashmoon/attention.h"
#include "random_tensors.h"

namespace flashmoon::test {

/// How the sequences of a random problem lie.
enum class Batching : std::uint8_t { plain, trainable, any };

class RandomProblem : public RandomTensors {
 public:
  /// `trainable` adds packing, query lengths, ALiBi and dropout, and `any` pages and 8-bit caches
  /// too.
  explicit RandomProblem(int seed, Batching batching, int64_t most_depth = INT64_MAX);

  /// Whether `out` is all that was written.
  bool wrote_only_out() const;

  MutableTensorView q, k, v, out, out_storage;
  AttentionOptions options;
  int64_t splits = 0;
  /// The rows that each sequence has in use.
  std::vector<int64_t> queries, keys;

 protected:
  static int64_t numbers_in(const TensorView& view);
  /// Makes NaN of the rows that no sequence uses, in a tensor whose rows are q's.
  void spoil_padding(const MutableTensorView& view) const;

 private:
  bool sometimes(double probability) { return batching_ != Batching::plain && chance(probability); }
  TensorView integers(const std::vector<int64_t>& values, const Shape& shape);
  /// Packs `lengths` if it sets `offsets`, and shortens them if it sets `given`. Returns the batch
  /// and the rows of the tensor.
  std::pair<int64_t, int64_t> arrange(std::vector<int64_t>& lengths, bool packs, bool shortens,
                                      std::optional<TensorView>& offsets,
                                      std::optional<TensorView>& given);
  std::pair<int64_t, int64_t> add_pages(int64_t& most_keys);
  MutableTensorView cache(DType dtype, const Shape& shape, std::optional<TensorView>& scales);
  void spoil_unused_keys();
  void add_mask(Shape full);

  Batching batching_;
};

}  // namespace flashmoon::test
