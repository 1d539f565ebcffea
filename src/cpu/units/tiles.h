// A product on AMX's eight tiles, each of 16 rows of 16 floats or pairs. `Tiles` has the few
// instructions that it takes, so that tests can put plain C++ in their place.
#pragma once

#include "cpu/matrix_units.h"

namespace flashmoon::cpu {

inline constexpr int64_t kTileSide = 16;

/// Four tiles hold a square of c, so that each tile of a or b that is loaded serves two products.
/// `stream` is a load that does not push b and c out of the nearest cache.
template <class Tiles>
void multiply_on_tiles(const Product& product) {
  constexpr int kTopLeft = 0, kTopRight = 1, kBottomLeft = 2, kBottomRight = 3;
  constexpr int kTop = 4, kBottom = 5, kLeft = 6, kRight = 7;
  const auto [slabs, panel, sums, pitch, rows, steps, accumulate] = product;
  for (int64_t row = 0; row < rows; row += kSide) {
    float* const top = sums + row * pitch;
    float* const bottom = top + kTileSide * pitch;
    if (accumulate) {
      Tiles::template load<kTopLeft>(top, pitch);
      Tiles::template load<kTopRight>(top + kTileSide, pitch);
      Tiles::template load<kBottomLeft>(bottom, pitch);
      Tiles::template load<kBottomRight>(bottom + kTileSide, pitch);
    } else {
      Tiles::template zero<kTopLeft>();
      Tiles::template zero<kTopRight>();
      Tiles::template zero<kBottomLeft>();
      Tiles::template zero<kBottomRight>();
    }
    const Pair* a = slabs.at(row);
    const Pair* b = panel;
    for (int64_t step = 0; step < steps; step += kSide) {
      Tiles::template stream<kTop>(a, kSidePairs);
      Tiles::template load<kLeft>(b, kSide);
      Tiles::template multiply_add<kTopLeft, kTop, kLeft>();
      Tiles::template load<kRight>(b + kTileSide, kSide);
      Tiles::template multiply_add<kTopRight, kTop, kRight>();
      Tiles::template stream<kBottom>(a + kTileSide * kSidePairs, kSidePairs);
      Tiles::template multiply_add<kBottomLeft, kBottom, kLeft>();
      Tiles::template multiply_add<kBottomRight, kBottom, kRight>();
      a += slabs.pitch();
      b += kSidePairs * kSide;
    }
    Tiles::template store<kTopLeft>(top, pitch);
    Tiles::template store<kTopRight>(top + kTileSide, pitch);
    Tiles::template store<kBottomLeft>(bottom, pitch);
    Tiles::template store<kBottomRight>(bottom + kTileSide, pitch);
  }
}

}  // namespace flashmoon::cpu
