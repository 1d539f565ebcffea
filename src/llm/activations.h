// The memory for what flows between a model's steps.
#pragma once

#include "llm/network.h"

namespace flashmoon::llm {

/// For T rows. Each is as wide as the widest layer needs.
struct Activations {
  Operand x;             ///< [T,hidden]: the residual stream.
  Operand projected;     ///< A mixer's inputs.
  Operand queries;       ///< [T,H·D]
  Operand mixed;         ///< A mixer's outputs.
  Operand inner;         ///< [T,intermediate]
  Operand result;        ///< [T,hidden]: a block's, if that gets a norm.
  Operand layer_inputs;  ///< The second embedding, if there is one.

  Activations(const Network& network, int64_t rows);

  int64_t rows() const { return x.shape[0]; }

  static int64_t widest(const Config& config);
  static int64_t bytes(const Config& config, int64_t rows);
};

/// Activations [rows,width] on the network's backend.
Operand alloc_rows(const Network& network, int64_t rows, int64_t width);

}  // namespace flashmoon::llm
