// Chooses a GPU kernel, its tile and the number of key splits, from the shape and the device.
#pragma once

#include "attention/gpu/matrix_tile.h"
#include "attention/problem.h"
#include "gpu/product_tile.h"

namespace flashmoon::attn {

struct Tiling {
  bool decode = false;
  /// The decode and matrix kernels use only its teams.
  gpu::ProductTile tile{};
  std::optional<MatrixTile> matrix{};
  /// For decode.wgsl: its rows, the most quads that a lane loads at once, and its FOLDS.
  int64_t decode_rows = 1;
  int64_t decode_run = 1;
  int64_t decode_folds = 0;
  int64_t splits = 1;

  int64_t tile_rows() const {
    if (matrix) return matrix->rows();
    return decode ? decode_rows : tile.rows();
  }
  int64_t tile_keys() const {
    if (matrix) return matrix->keys();
    return decode ? 4 * tile.teams.count() : tile.columns();
  }

  int64_t kept_teams() const { return tile.teams.count() >> decode_folds; }

  /// The quads of a row that each lane of the decode kernel takes.
  int64_t decode_blocks(int64_t depth) const {
    return round_up(ceil_div(depth, 4 * tile.teams.lanes), decode_run);
  }

  /// A plain prefill tile has as many of V's columns as it has keys; a wider V takes several.
  int64_t slices(const Problem& problem) const {
    return decode || matrix ? 1 : ceil_div(problem.value_depth, tile_keys());
  }

  int64_t workgroups(const Problem& problem) const {
    return problem.batch * problem.kv_heads * ceil_div(problem.packed_rows(), tile_rows()) *
           slices(problem) * splits;
  }

  int64_t workgroup_bytes(const Problem& problem) const;
};

/// Many rows do, and a few if their cache is long and the decode kernel would not keep up with it.
bool suits_matrix_units(const Problem& problem, gpu::AdapterKind kind, const Tuning& tuning = {});

/// With `units`, the problem goes to the matrix kernel if that can take it.
Tiling choose_tiling(const Problem& problem, const gpu::Limits& limits, gpu::AdapterKind kind,
                     const Tuning& tuning = {}, const std::optional<gpu::MatrixUnits>& units = {});

}  // namespace flashmoon::attn
