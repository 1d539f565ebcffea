// The model's forward pass, as a list of steps that any backend can run.
#pragma once

#include "llm/batch_tensors.h"
#include "llm/cache.h"

namespace flashmoon::llm {

/// What flows between the steps for T rows. Each is as wide as the widest layer needs.
struct Activations {
  Operand x;         ///< [T,hidden]: the residual stream.
  Operand qkv;       ///< [T,(H+2·HKV)·D]
  Operand queries;   ///< [T,H·D]
  Operand attended;  ///< [T,H·D]
  Operand inner;     ///< [T,intermediate]

  Activations(const Network& network, int64_t rows);

  int64_t rows() const { return x.shape[0]; }

  static int64_t widest(const Config& config);
  static int64_t bytes(const Config& config, int64_t rows);
};

/// Activations [rows,width] on the network's backend.
Operand alloc_rows(const Network& network, int64_t rows, int64_t width);

/// Lists the steps for one batch, whose rows are the first of `a`.
struct Decoder {
  const Network& network;
  const Cache& cache;
  const BatchTensors& batch;
  const Activations& a;
  Precision precision;
  std::vector<Step> steps{};

  /// Caches the rows' keys and values. That takes them as far as the last layer's attention.
  void add_caching();
  /// Takes up rows of `read` where `add_caching` left them.
  void add_gathering(const Activations& read);
  /// Takes the rows on from there, to their logits [T,V].
  void add_finishing(const Operand& logits);

 private:
  void add_until_attention(std::size_t layer);
  void add_rotating(std::size_t layer);
  void add_from_attention(std::size_t layer);
  void add(std::size_t layer, const char* name, ops::AnyOp op);

  Operand rows(const Operand& memory, int64_t width) const;
  Operand heads(const Operand& memory, int64_t count, int64_t depth) const;
  Operand by_sequence(const Operand& heads) const;
};

}  // namespace flashmoon::llm
