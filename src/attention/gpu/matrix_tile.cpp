#include "attention/gpu/matrix_tile.h"

#include <array>
#include <bit>

#include "attention_wgsl.h"

namespace flashmoon::attn {
namespace {

// A thread's share of its subgroup's queries and outputs, in words. It has 255 registers at most:
// more rows, or all of the staging, are taken while they stay within the first, and beyond the
// second no row fits.
constexpr int64_t kEasyRegisters = 96;
constexpr int64_t kMostRegisters = 192;
// What the votes and matrix_range.wgsl take.
constexpr int64_t kSmallVariableBytes = 64;
// A core is kept busy by this many of the kernel's threads.
constexpr int64_t kCoreThreads = 256;
// A merge takes about as long as a workgroup does for this many keys.
constexpr int64_t kMergeKeys = 256;
// A tall tile is better than a shorter one only if its splits are about this long.
constexpr int64_t kLongSplitKeys = 1536;

gpu::StagedBlock block_of(const MatrixTile& tile, int64_t depth) {
  return {tile.keys(), round_up(depth, tile.units.side) / 8};
}

int64_t registers_of(const MatrixTile& tile, const Problem& problem) {
  const int64_t side = tile.units.side;
  const int64_t row_words = round_up(problem.depth, side) / 2 + round_up(problem.value_depth, side);
  return tile.row_matrices * side * row_words / tile.units.subgroup_width;
}

bool fits(const MatrixTile& tile, const Problem& problem, const gpu::Limits& limits) {
  if (tile.subgroups == 1 && problem.packed_rows() > tile.rows()) return false;
  const bool is_tight = tile.row_matrices > 1 || tile.subgroups == 1;
  return registers_of(tile, problem) <= (is_tight ? kEasyRegisters : kMostRegisters) &&
         tile.workgroup_bytes(problem) <= limits.workgroup_bytes &&
         tile.threads() <= limits.workgroup_threads;
}

int64_t workgroups_of(const MatrixTile& tile, const Problem& problem) {
  return problem.batch * problem.kv_heads * ceil_div(problem.packed_rows(), tile.rows());
}

/// Whether the tile would leave cores idle, or wait for its longest rows.
bool is_too_tall(const MatrixTile& tile, const Problem& problem, int64_t threads_to_fill) {
  if (problem.block_rows > 0) return tile.rows() > problem.block_rows;
  if (tile.rows() >= 2 * problem.packed_rows()) return true;
  // Cores need two of the tallest to be busy to the end if rows are uneven, or if they hold two.
  // Then there are too many rows for splits to pay.
  const bool is_tallest = tile.subgroups * tile.row_matrices > 4;
  const bool needs_two = is_tallest && (problem.is_uneven() || tile.row_matrices > 1);
  const int64_t splits =
      needs_two || problem.is_uneven() ? 1 : ceil_div(problem.keys_in_bounds(), kLongSplitKeys);
  const int64_t cores = threads_to_fill / kCoreThreads;
  return 4 * workgroups_of(tile, problem) * splits < 3 * cores * (needs_two ? 2 : 1);
}

}  // namespace

int64_t MatrixTile::workgroup_bytes(const Problem& problem) const {
  const int64_t pitch = keys() / 4 + 2;
  return rows() * pitch * (16 + 8) + block_of(*this, problem.depth).bytes() +
         block_of(*this, problem.value_depth).bytes() + kSmallVariableBytes;
}

void MatrixTile::add_to(gpu::Launch& launch,
                        const Call<gpu::TensorView, gpu::TensorView>& call) const {
  launch.use(units)
      .stages("k", block_of(*this, call.depth), call.k)
      .stages("v", block_of(*this, call.value_depth), call.v)
      .flag("q_IS_SCALED", call.q.dtype != DType::f16)
      .constant("SLICES", 1)
      .constant("TILE_KEYS", keys())
      .constant("ROW_MATRICES", row_matrices)
      .constant("KEY_MATRICES", key_matrices)
      .constant("DEPTH_MATRICES", ceil_div(call.depth, units.side))
      .constant("VALUE_MATRICES", ceil_div(call.value_depth, units.side))
      .constant("DEPTH_PARTS", ceil_div(call.depth, keys()))
      .constant("VALUE_PARTS", ceil_div(call.value_depth, keys()))
      .constant("ROW_LANES", row_lanes())
      .constant("ROW_LANE_BITS", std::countr_zero(static_cast<std::uint64_t>(row_lanes())))
      .constant("LANE_ROWS", rows() * row_lanes() / threads())
      .constant("LANE_QUADS", keys() / 4 / row_lanes())
      .constant("LANE_OCTETS", keys() / 8 / row_lanes())
      .constant("SIGHT_WORDS", ceil_div(keys(), 32))
      .include_for("k", wgsl::matrix_side)
      .include_for("v", wgsl::matrix_side)
      .include(wgsl::matrix_range)
      .include(wgsl::matrix_rows)
      .include(wgsl::matrix_sight)
      .include(wgsl::matrix_softmax)
      .include(wgsl::matrix_prefill);
}

int64_t matrix_splits(const Problem& problem, const MatrixTile& tile, int64_t threads_to_fill) {
  const int64_t keys = problem.keys_in_bounds();
  const int64_t workgroups = workgroups_of(tile, problem);
  const int64_t cores = threads_to_fill / kCoreThreads;
  const int64_t room = cores * ceil_div(4, tile.subgroups);
  const int64_t wanted = std::min(room / workgroups, keys / (4 * tile.keys()));
  // Where rows are uneven, the short ones make room for the long ones in any case.
  const bool is_full = problem.is_uneven() && 2 * workgroups > cores;
  return wanted > 1 && !is_full && keys - keys / wanted > kMergeKeys ? wanted : 1;
}

std::optional<MatrixTile> choose_matrix_tile(const Problem& problem, const gpu::MatrixUnits& units,
                                             const gpu::Limits& limits, int64_t threads_to_fill) {
  if (problem.keys == 0 || problem.has_tiny_scale()) return std::nullopt;
  // Subgroups, and each one's matrices of rows and of keys, from the tallest, which share most of
  // the staging. Under Vulkan an H200's core has 64 KiB of workgroup memory: two of the first fit.
  const std::array<MatrixTile, 9> tiles{{{units, 4, 2, 1},
                                         {units, 8, 1, 2},
                                         {units, 8, 1, 1},
                                         {units, 4, 1, 4},
                                         {units, 4, 1, 2},
                                         {units, 4, 1, 1},
                                         {units, 2, 1, 2},
                                         {units, 2, 1, 1},
                                         {units, 1, 1, 1}}};
  std::optional<MatrixTile> shortest;
  for (MatrixTile tile : tiles) {
    // A thread needs an octet of each of its rows.
    tile.key_matrices = std::max(tile.key_matrices, 8 * tile.row_lanes() / units.side);
    if (!fits(tile, problem, limits)) continue;
    if (!is_too_tall(tile, problem, threads_to_fill)) return tile;
    if (!shortest || tile.rows() < shortest->rows()) shortest = tile;
  }
  return shortest;
}

}  // namespace flashmoon::attn
