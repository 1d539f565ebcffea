// Small ops that change activations where they lie. Only some families have them.
#pragma once

#include "ops/operand.h"

namespace flashmoon::ops {

/// out = (out + norm(x)) · factor, both [T,W].
struct AddNormed {
  Operand out;
  Operand x;
  Norm norm;
  std::optional<Operand> factor{};  ///< f32 [1]
};

/// RMSNorm without weights, of each head of [T,H,D].
struct NormHeads {
  Operand out;
  double epsilon = 1e-6;
};

/// out *= curve(gate), both [T,W].
struct Gate {
  enum class Curve : std::uint8_t { sigmoid, gelu_tanh };

  Operand out;
  Operand gate;
  Curve curve = Curve::sigmoid;
};

/// out *= factor, for [T,W]. With a cap, then out = cap · tanh(out / cap).
struct Scale {
  Operand out;
  double factor = 1;
  std::optional<double> cap{};
};

}  // namespace flashmoon::ops
