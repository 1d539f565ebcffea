// A CPU's instructions for products of bf16: AMX's tiles, or the dot product of AVX-512 or Arm.
// All sum in f32, take the summed axis two steps at a time, and count subnormal numbers as 0.
#pragma once

#include <span>

#include "core/arithmetic.h"
#include "flashmoon/precision.h"

namespace flashmoon::cpu {

#ifdef __wasm__
inline constexpr bool kMayHaveMatrixUnits = false;
#else
inline constexpr bool kMayHaveMatrixUnits = true;
#endif

/// The bf16 of an even step in the low half, and that of the next in the high half. These are only
/// bits, but as a float they can be moved by whatever moves floats.
using Pair = float;

/// Units work on squares of this many rows, columns and steps.
inline constexpr int64_t kSide = 32;
inline constexpr int64_t kSidePairs = kSide / 2;

/// A matrix cut into slabs of kSide steps: [slabs][rows][kSidePairs].
struct Slabs {
  Pair* data;
  int64_t rows;

  int64_t pitch() const { return rows * kSidePairs; }
  Pair* at(int64_t row, int64_t step = 0) const {
    return data + step / kSide * pitch() + row * kSidePairs;
  }
  /// `step` is a multiple of kSide.
  Slabs from(int64_t row, int64_t step = 0) const { return {at(row, step), rows}; }
};

/// c [rows][kSide] = a [rows][steps] · b [steps / 2][kSide], for one step or more.
/// Units may go on to whole squares: further steps must be zeros, and further rows must exist.
struct Product {
  Slabs a;
  const Pair* b;
  float* c;
  int64_t c_pitch;
  int64_t rows;
  int64_t steps;
  /// Add to c, rather than replace it.
  bool accumulate;
};

/// AMX's tiles have this many rows, each of as many floats or pairs.
inline constexpr int64_t kTileSide = 16;

/// Tiles of pairs that are read where they lie, at any alignment. Distances are in pairs.
struct TileSource {
  const void* first;
  int64_t per_row;
  int64_t per_product;
  int64_t per_term;

  const void* at(int64_t product, int64_t term) const {
    return static_cast<const char*>(first) + 4 * (product * per_product + term * per_term);
  }
};

/// Each of the `count` tiles of c becomes a sum of `terms` products, of a tile of a and one of b.
struct TileProducts {
  TileSource a;
  TileSource b;
  float* c;
  int64_t count;
  int64_t terms;
};

struct MatrixUnits {
  const char* name;
  /// Their peak, as a multiple of that of f32.
  int speed;
  void (*multiply)(const Product&);
  /// A thread calls these before and after its products; see `UnitsInUse`.
  void (*acquire)() = [] {};
  void (*release)() = [] {};
  /// Null unless the units are so fast that a tile is worth using for a few of its rows.
  void (*multiply_in_place)(const TileProducts&) = nullptr;
};

class UnitsInUse {
 public:
  explicit UnitsInUse(const MatrixUnits& units) : units_(units) { units.acquire(); }
  UnitsInUse(const UnitsInUse&) = delete;
  UnitsInUse& operator=(const UnitsInUse&) = delete;
  ~UnitsInUse() { units_.release(); }

  void multiply(const Product& product) const { units_.multiply(product); }

 private:
  const MatrixUnits& units_;
};

/// Those that this CPU has and the system allows, best first.
std::span<const MatrixUnits> available_matrix_units();

/// Those that kernels use at `Precision::fast`: the best, or null if f32 is as fast.
const MatrixUnits* matrix_units();

inline bool uses_matrix_units([[maybe_unused]] Precision precision) {
  if constexpr (kMayHaveMatrixUnits)
    return precision == Precision::fast && matrix_units() != nullptr;
  return false;
}

/// For tests: makes kernels use others, or none. No kernel may be running.
void choose_matrix_units(const MatrixUnits* units);

}  // namespace flashmoon::cpu
