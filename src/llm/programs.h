// The compiled steps that run on one cache.
//
// On a GPU, compiling a model's layers takes longer than reading a prompt with them. So a prompt is
// padded to one of a few lengths, whose programs are kept.
#pragma once

#include <map>

#include "llm/decoder.h"

namespace flashmoon::llm {

class Programs {
 public:
  /// The network must outlive it.
  Programs(const Network& network, Cache cache, Operand logits, Precision precision);

  /// The rows, at most `room`, in which to run this many tokens. The rest are padding.
  int64_t rows_for(int64_t tokens, int64_t room) const;

  /// Takes the last token to its logits.
  const Program& decoding();

  /// Appends the keys and values of the last `rows` tokens to the cache.
  const Program& caching(int64_t rows);

  /// After `caching`: takes the last of the first `tokens` rows to its logits. The cache's length
  /// must end with that token.
  Program finishing(int64_t tokens);

 private:
  Program compile_with_head(std::vector<Step> steps, const Activations& activations);

  const Network& network_;
  Cache cache_;
  Operand logits_;  ///< [1,V]
  Precision precision_;
  gpu::ScratchMemory scratch_{};
  std::optional<Program> decoding_;
  /// For the most rows so far. Every caching program uses the first of them.
  std::optional<Activations> activations_;
  std::map<int64_t, Program> caching_;
};

}  // namespace flashmoon::llm
