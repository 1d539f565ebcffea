// Intel's AMX. GCC's intrinsics take only literal tile numbers and hide their memory accesses from
// the optimiser, so the instructions are spelt out.
#include "cpu/units/units.h"

#if defined(__x86_64__) && defined(__linux__)
#include <cpuid.h>

#include "cpu/units/tiles.h"
#include "os/cpu_features.h"

namespace flashmoon::cpu {
namespace {

struct AmxTiles {
  template <int kTile>
  static void zero() {
    asm volatile("tilezero %%tmm%c0" ::"i"(kTile));
  }
  template <int kTile>
  static void load(const void* from, int64_t pitch) {
    asm volatile("tileloadd (%0,%1,4), %%tmm%c2" ::"r"(from), "r"(pitch), "i"(kTile) : "memory");
  }
  template <int kTile>
  static void stream(const float* from, int64_t pitch) {
    asm volatile("tileloaddt1 (%0,%1,4), %%tmm%c2" ::"r"(from), "r"(pitch), "i"(kTile) : "memory");
  }
  template <int kTile>
  static void store(float* to, int64_t pitch) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,4)" ::"r"(to), "r"(pitch), "i"(kTile) : "memory");
  }
  template <int kSum, int kA, int kB>
  static void multiply_add() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(kSum), "i"(kA), "i"(kB));
  }
};

/// The operand of ldtilecfg, for eight tiles of the full size.
struct alignas(64) TileShapes {
  std::uint8_t palette = 1;
  std::uint8_t reserved[15] = {};
  std::uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
  std::uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
};

/// Other libraries may have shaped this thread's tiles since it last used them.
void shape_tiles() {
  static constexpr TileShapes kShapes;
  asm volatile("ldtilecfg %0" ::"m"(kShapes));
}

/// Until then, the system saves 8 KiB more whenever it interrupts the thread.
void release_tiles() { asm volatile("tilerelease"); }

bool has_bf16_tiles() {
  constexpr unsigned kAmxBf16 = 1U << 22;
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 && (edx & kAmxBf16) != 0;
}

}  // namespace

std::optional<MatrixUnits> amx() {
  if (!has_bf16_tiles() || !os::allow_amx()) return std::nullopt;
  return MatrixUnits{"AMX",
                     16,
                     multiply_on_tiles<AmxTiles>,
                     shape_tiles,
                     release_tiles,
                     multiply_tiles_in_place<AmxTiles>};
}

}  // namespace flashmoon::cpu
#else
std::optional<flashmoon::cpu::MatrixUnits> flashmoon::cpu::amx() { return std::nullopt; }
#endif
