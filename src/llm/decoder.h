// The model's forward pass, as a list of steps that any backend can run.
#pragma once

#include "llm/network.h"

namespace flashmoon::llm {

/// What a sequence keeps from token to token, with room for P positions.
struct Cache {
  struct Layer {
    Operand keys, values;  ///< [HKV,P,D]
  };

  Operand length;     ///< i32 [1]: the tokens so far, with those being computed.
  Operand tokens;     ///< i32 [P+1]. A sampled token is written where the next step embeds it.
  Operand rotations;  ///< [P,D]
  std::vector<Layer> layers;
};

/// What flows between the steps for T tokens.
struct Activations {
  Operand x;         ///< [T,hidden]: the residual stream.
  Operand qkv;       ///< [T,(H+2·HKV)·D]
  Operand queries;   ///< [T,H·D]
  Operand attended;  ///< [T,H·D]
  Operand inner;     ///< [T,intermediate]

  Activations(const Network& network, int64_t tokens);

  int64_t tokens() const { return x.shape[0]; }
  /// Those of some of the tokens, in the same memory.
  Activations rows(Range range) const;

  static int64_t bytes(const Config& config, int64_t tokens);
};

inline constexpr int64_t kMaxChunkTokens = 512;

/// The tokens of a prompt to run at once. More reuse the weights more; fewer can be cancelled
/// sooner.
int64_t chunk_tokens(const Network& network, Precision precision);

/// Appends the keys and values of the last T tokens to the cache. That takes them as far as the
/// last layer's attention.
std::vector<Step> caching_steps(const Network& network, const Cache& cache, const Activations& a,
                                Precision precision);

/// Takes the last T tokens from there to their final states, in `a.x`.
std::vector<Step> finishing_steps(const Network& network, const Cache& cache, const Activations& a,
                                  Precision precision);

/// Both in turn.
std::vector<Step> layer_steps(const Network& network, const Cache& cache, const Activations& a,
                              Precision precision);

/// Turns tokens' final states [T,hidden] into logits [T,V].
Step head_step(const Network& network, const Operand& states, const Operand& logits,
               Precision precision);

/// Activations [rows,width] on the network's backend.
Operand alloc_rows(const Network& network, int64_t rows, int64_t width);

}  // namespace flashmoon::llm
