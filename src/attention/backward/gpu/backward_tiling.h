// Chooses the kernel, the tile and the splits of a pass of backward_task.wgsl, whose names these
// are.
#pragma once

#include "attention/problem.h"
#include "gpu/product_tile.h"

namespace flashmoon::attn {

/// Of statistics.wgsl.
inline constexpr int64_t kMostPlanes = 5;

/// One of the two passes, for a typical sequence.
struct BackwardPass {
  Problem problem;
  bool by_keys = false;

  int64_t lines() const { return by_keys ? problem.keys : problem.packed_rows(); }
  /// The most that a line meets.
  int64_t columns() const;
  /// The depth of the widest gradient.
  int64_t width() const { return std::max(problem.depth, by_keys ? problem.value_depth : 0); }
  /// Those of all of a line's gradients.
  int64_t floats() const { return problem.depth + (by_keys ? problem.value_depth : 0); }
};

/// The tile of matrix_lines.wgsl.
struct MatrixLines {
  gpu::MatrixUnits units;
  int64_t subgroups = 1;
  int64_t line_matrices = 1;
  int64_t column_matrices = 1;
  int64_t slice_matrices = 1;

  int64_t matrices(int64_t depth) const { return ceil_div(depth, units.side); }
  int64_t threads() const { return subgroups * units.subgroup_width; }
  int64_t lines() const { return subgroups * line_matrices * units.side; }
  int64_t columns() const { return column_matrices * units.side; }
  gpu::StagedBlock block(int64_t depth) const {
    return {columns(), round_up(depth, units.side) / 8};
  }
};

struct BackwardTiling {
  BackwardPass pass;
  /// The matrix kernel uses only its teams.
  gpu::ProductTile tile{};
  std::optional<MatrixLines> matrix{};
  int64_t splits = 1;
  /// See dq_parts.wgsl.
  bool gives_dq = false;

  int64_t lines() const { return matrix ? matrix->lines() : tile.rows(); }
  int64_t columns() const { return matrix ? matrix->columns() : tile.columns(); }
  int64_t slices() const {
    return ceil_div(pass.width(), matrix ? matrix->slice_matrices * matrix->units.side : columns());
  }
  double flops() const;
};

/// With `units`, the pass goes to the matrix kernel if that can take it. `splits` of 0 chooses.
BackwardTiling choose_backward_tiling(const BackwardPass& pass, const gpu::Device& device,
                                      const std::optional<gpu::MatrixUnits>& units, int64_t splits);

/// A pass by keys that gives dq too, and so saves two of the seven products. Nothing, unless the
/// keys are so few that its parts of dq fit the room for splits.
std::optional<BackwardTiling> single_pass(const Problem& problem, const gpu::Device& device,
                                          int64_t splits);

}  // namespace flashmoon::attn
