#include "attention/gpu/matrix_tile.h"

#include <bit>

#include "attention_wgsl.h"

namespace flashmoon::attn {
namespace {

// A thread's share of its subgroup's queries and outputs, in words. It has 255 registers at most:
// more rows are taken while they stay within the first, and beyond the second no row fits.
constexpr int64_t kEasyRegisters = 96;
constexpr int64_t kMostRegisters = 192;
constexpr int64_t kMaxSubgroups = 8;
// What subgroups_in_step.wgsl and matrix_range.wgsl take.
constexpr int64_t kSmallVariableBytes = 64;

gpu::StagedBlock block_of(const MatrixTile& tile, int64_t depth) {
  return {tile.keys(), round_up(depth, tile.units.side) / 8};
}

int64_t registers_of(const MatrixTile& tile, const Problem& problem) {
  const int64_t side = tile.units.side;
  const int64_t row_words = round_up(problem.depth, side) / 2 + round_up(problem.value_depth, side);
  return tile.row_matrices * side * row_words / tile.units.subgroup_width;
}

}  // namespace

int64_t MatrixTile::workgroup_bytes(const Problem& problem) const {
  const int64_t scores = 16 * (keys() / 4 + 1);
  const int64_t weights = 8 * (keys() / 4 + 2);
  return rows() * (scores + weights) + block_of(*this, problem.depth).bytes() +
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
      .constant("ROW_LANES", row_lanes)
      .constant("ROW_LANE_BITS", std::countr_zero(static_cast<std::uint64_t>(row_lanes)))
      .constant("LANE_ROWS", rows() * row_lanes / threads())
      .constant("LANE_QUADS", keys() / 4 / row_lanes)
      .include(wgsl::matrix_range)
      .include(wgsl::matrix_prefill);
}

std::optional<MatrixTile> choose_matrix_tile(const Problem& problem, const gpu::MatrixUnits& units,
                                             const gpu::Limits& limits, int64_t threads_to_fill) {
  MatrixTile tile{units, kMaxSubgroups};
  if (problem.keys == 0 || problem.has_tiny_scale()) return std::nullopt;
  if (registers_of(tile, problem) > kMostRegisters) return std::nullopt;
  if (2 * registers_of(tile, problem) <= kEasyRegisters) tile.row_matrices = 2;

  const auto fits = [&] {
    return tile.workgroup_bytes(problem) <= limits.workgroup_bytes &&
           tile.threads() <= limits.workgroup_threads;
  };
  const auto is_too_tall = [&] {
    if (problem.block_rows > 0) return tile.rows() > problem.block_rows;
    const int64_t tiles = ceil_div(problem.packed_rows(), tile.rows());
    return tile.rows() >= 2 * problem.packed_rows() ||
           problem.batch * problem.kv_heads * tiles * tile.threads() < threads_to_fill / 2;
  };
  // The subgroups share the staging of K and V, so their own rows are halved before they are.
  while (true) {
    // A thread needs two quads of a row, and a subgroup's threads must all have a row.
    tile.row_lanes = std::max<int64_t>(units.subgroup_width / (tile.row_matrices * units.side), 1);
    tile.key_matrices = std::max<int64_t>(2, 8 * tile.row_lanes / units.side);
    if (fits() && !is_too_tall()) return tile;
    if (tile.subgroups <= kMaxSubgroups / 2 && tile.row_matrices > 1) {
      tile.row_matrices = 1;
    } else if (tile.subgroups > 2) {
      tile.subgroups /= 2;
    } else {
      return fits() ? std::optional(tile) : std::nullopt;
    }
  }
}

}  // namespace flashmoon::attn
