#include "cpu/matrix_units.h"

#include <vector>

#include "cpu/units/units.h"

namespace flashmoon::cpu {
namespace {

const MatrixUnits*& chosen_units() {
  static const MatrixUnits* chosen = [] {
    const std::span<const MatrixUnits> all = available_matrix_units();
    return !all.empty() && all.front().speed > 1 ? all.data() : nullptr;
  }();
  return chosen;
}

}  // namespace

std::span<const MatrixUnits> available_matrix_units() {
  // Never destroyed, since other threads may still compute while the process exits.
  static const auto* const available = [] {
    auto* const found = new std::vector<MatrixUnits>;
    for (const std::optional<MatrixUnits>& units : {amx(), avx512_dot(), neon_dot()}) {
      if (units) found->push_back(*units);
    }
    return found;
  }();
  return *available;
}

const MatrixUnits* matrix_units() { return chosen_units(); }

void choose_matrix_units(const MatrixUnits* units) { chosen_units() = units; }

}  // namespace flashmoon::cpu
