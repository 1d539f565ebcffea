// What a user's choice of precision means.
#pragma once

#include "core/message.h"
#include "flashmoon/precision.h"

namespace flashmoon {

inline Precision precision_named(std::string_view name) {
  if (name == "exact") return Precision::exact;
  if (name == "fast") return Precision::fast;
  require(name == "auto", "precision is '", name, "', but must be auto, exact or fast");
  return Precision::automatic;
}

/// After this, `automatic` means fast wherever that is faster.
inline Precision for_data(Precision precision, bool is_16_bit) {
  return precision == Precision::automatic && !is_16_bit ? Precision::exact : precision;
}

}  // namespace flashmoon
