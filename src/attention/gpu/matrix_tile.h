// The tile of matrix_rows.wgsl, whose names these are.
#pragma once

#include "attention/problem.h"
#include "gpu/launch.h"

namespace flashmoon::attn {

struct MatrixTile {
  gpu::MatrixUnits units;
  int64_t subgroups = 1;
  int64_t row_matrices = 1;
  int64_t key_matrices = 2;

  int64_t threads() const { return subgroups * units.subgroup_width; }
  int64_t rows() const { return subgroups * row_matrices * units.side; }
  int64_t keys() const { return key_matrices * units.side; }
  /// Two are what reads `floats` without conflicts between banks, and every thread needs a row.
  int64_t row_lanes() const { return std::max<int64_t>(units.subgroup_width / units.side, 2); }
  int64_t workgroup_bytes(const Problem& problem) const;

  /// Adds the kernel and its constants to a launch that has bound q, k and v.
  void add_to(gpu::Launch& launch, const Call<gpu::TensorView, gpu::TensorView>& call) const;
};

/// How many times the keys are worth splitting, for this tile.
int64_t matrix_splits(const Problem& problem, const MatrixTile& tile, int64_t threads_to_fill);

/// Nothing, for a problem that the plain kernel suits better.
std::optional<MatrixTile> choose_matrix_tile(const Problem& problem, const gpu::MatrixUnits& units,
                                             const gpu::Limits& limits, int64_t threads_to_fill);

}  // namespace flashmoon::attn
