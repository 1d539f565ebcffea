// Products on AMX's eight tiles, each of 16 rows of 16 floats or pairs. `Tiles` has the few
// instructions that it takes, so that tests can put plain C++ in their place.
#pragma once

#include "cpu/matrix_units.h"

namespace flashmoon::cpu {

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

/// Two products go side by side, so that the loads of one overlap the arithmetic of the other.
template <class Tiles>
void multiply_tiles_in_place(const TileProducts& products) {
  constexpr int kFirst = 0, kSecond = 3;
  const auto add = [&]<int kSum>(int64_t product, int64_t term) {
    Tiles::template load<kSum + 1>(products.a.at(product, term), products.a.per_row);
    Tiles::template load<kSum + 2>(products.b.at(product, term), products.b.per_row);
    Tiles::template multiply_add<kSum, kSum + 1, kSum + 2>();
  };
  for (int64_t product = 0; product < products.count; product += 2) {
    const bool has_second = product + 1 < products.count;
    Tiles::template zero<kFirst>();
    Tiles::template zero<kSecond>();
    for (int64_t term = 0; term < products.terms; ++term) {
      add.template operator()<kFirst>(product, term);
      if (has_second) add.template operator()<kSecond>(product + 1, term);
    }
    float* const sums = products.c + product * kTileSide * kTileSide;
    Tiles::template store<kFirst>(sums, kTileSide);
    if (has_second) Tiles::template store<kSecond>(sums + kTileSide * kTileSide, kTileSide);
  }
}

}  // namespace flashmoon::cpu
