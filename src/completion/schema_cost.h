// A bound on what a schema grows to in llguidance. To meet two constraints at once, it copies each
// into every alternative of the other, and it sets no limit on those copies.
#pragma once

#include <algorithm>

namespace flashmoon::completion {

struct SchemaCost {
  /// Subschemas and constants, with each reference written out.
  double size = 1;
  /// By how much it can multiply a schema that it meets.
  double spread = 1;

  /// Adds the schema of one property or item.
  void hold(const SchemaCost& part) {
    size += part.size;
    spread = std::max(spread, part.spread);
  }

  /// Adds the schema of any number of them, which is copied for each that the other side names.
  void hold_many(const SchemaCost& part) { hold({part.size, std::max(part.size, part.spread)}); }

  SchemaCost or_else(const SchemaCost& other) const {
    return {size + other.size, spread + other.spread};
  }

  SchemaCost meeting(const SchemaCost& other) const {
    return {size * other.spread + other.size * spread, spread * other.spread};
  }
};

}  // namespace flashmoon::completion
