// The model's forward pass, as a list of steps that any backend can run.
#pragma once

#include "llm/activations.h"
#include "llm/batch_tensors.h"
#include "llm/cache.h"

namespace flashmoon::llm {

/// Lists the steps for one batch, whose rows are the first of `a`.
struct Decoder {
  const Network& network;
  const Cache& cache;
  const BatchTensors& batch;
  const Activations& a;
  Precision precision;
  std::vector<Step> steps{};

  /// Takes the rows as far as it must for the last layer that remembers them to have done so.
  void add_caching();
  /// Takes up rows of `read` where `add_caching` left them.
  void add_gathering(const Activations& read);
  /// Takes the rows on from there, to their logits [T,V].
  void add_finishing(const Operand& logits);

 private:
  std::size_t last_remembering_layer() const;
  void add_embedding();
  void add_layer_inputs(const Operand& tokens);
  void add_until_remembered(std::size_t layer);
  void add_from_remembered(std::size_t layer);
  void add_result(std::size_t layer, const char* name, ops::Linear projection,
                  const std::optional<ops::Norm>& norm, const std::optional<Operand>& scale = {});

  // In decoder_mixers.cpp.
  void add_rotating(std::size_t layer, const AttentionConfig& c);
  void add_attention(std::size_t layer, const AttentionConfig& c);
  void add_delta_rule(std::size_t layer, const DeltaConfig& c);

  void add(std::size_t layer, const char* name, ops::AnyOp op);
  void add(std::string name, ops::AnyOp op);
  /// [T,width]
  Operand rows(const Operand& memory, int64_t width) const;
};

}  // namespace flashmoon::llm
