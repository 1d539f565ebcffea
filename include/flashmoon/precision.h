// How exactly products are computed.
#pragma once

#include <cstdint>

namespace flashmoon {

enum class Precision : std::uint8_t {
  /// `fast` where the data is in 16 bits already. Each option of this type says when that is.
  /// On a software GPU, which only emulates matrix units, it is `exact`.
  automatic,
  /// All arithmetic is f32.
  exact,
  /// The operands of products may be rounded to 16 bits, so that matrix units can take them. Sums
  /// and the softmax stay f32. A device without such units computes exactly.
  fast,
};

}  // namespace flashmoon
