#include "support/plain_tiles.h"

#include <array>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "cpu/units/tiles.h"

namespace flashmoon::test {
namespace {

using cpu::kTileSide;
using Tile = std::array<std::array<std::uint32_t, kTileSide>, kTileSide>;

thread_local bool is_acquired = false;
thread_local std::array<Tile, 8> tiles;

Tile& tile(int number) {
  if (!is_acquired) throw std::logic_error("this thread's tiles have no shape");
  return tiles.at(number);
}

float flushed(std::uint32_t bits) { return std::bit_cast<float>(bits & 0x7f800000 ? bits : 0); }

struct PlainTiles {
  template <int kTile>
  static void zero() {
    tile(kTile) = {};
  }
  template <int kTile>
  static void load(const void* first, int64_t pitch) {
    const char* from = static_cast<const char*>(first);
    for (auto& row : tile(kTile))
      std::memcpy(&row, std::exchange(from, from + 4 * pitch), sizeof row);
  }
  template <int kTile>
  static void stream(const float* from, int64_t pitch) {
    load<kTile>(from, pitch);
  }
  template <int kTile>
  static void store(float* to, int64_t pitch) {
    for (auto& row : tile(kTile)) std::memcpy(std::exchange(to, to + pitch), &row, sizeof row);
  }
  template <int kSum, int kA, int kB>
  static void multiply_add() {
    static_assert(kSum != kA && kSum != kB && kA != kB);
    Tile& sums = tile(kSum);
    const Tile a = tile(kA);
    const Tile b = tile(kB);
    for (int row = 0; row < kTileSide; ++row) {
      for (int pair = 0; pair < kTileSide; ++pair) {
        for (int column = 0; column < kTileSide; ++column) {
          const float sum =
              flushed(sums[row][column]) +
              flushed(a[row][pair] << 16) * flushed(b[pair][column] << 16) +
              flushed(a[row][pair] & 0xffff0000) * flushed(b[pair][column] & 0xffff0000);
          sums[row][column] = std::bit_cast<std::uint32_t>(sum);
        }
      }
    }
  }
};

}  // namespace

const cpu::MatrixUnits kPlainTiles{"plain tiles",
                                   16,
                                   cpu::multiply_on_tiles<PlainTiles>,
                                   [] { is_acquired = true; },
                                   [] { is_acquired = false; },
                                   cpu::multiply_tiles_in_place<PlainTiles>};

}  // namespace flashmoon::test
