#include "attention/backward/gpu/backward_tiling.h"

namespace flashmoon::attn {
namespace {

// A thread's share of its subgroup's lines and gradients, in words, of 255 registers.
constexpr int64_t kMostLineRegisters = 192;
// What head_sizes.wgsl takes.
constexpr int64_t kHeadSizeBytes = 64;
constexpr int64_t kMostSlices = 4;
constexpr int64_t kPlainTileResults = 4096;
// A small pass has at most this many scores for each thread that the device can run.
constexpr int64_t kSmallPassResults = 64;
constexpr int64_t kLeastSplitColumns = 64;
constexpr int64_t kMostSplitBytes = 64 << 20;

int64_t tiles_of(const BackwardPass& pass, int64_t lines) {
  return pass.problem.batch * pass.problem.kv_heads * ceil_div(pass.lines(), lines);
}

int64_t registers_of(const BackwardPass& pass, const MatrixLines& tile) {
  const int64_t of_depth = tile.matrices(pass.problem.depth);
  const int64_t of_values = tile.matrices(pass.problem.value_depth);
  const int64_t sums = std::min(of_depth, tile.slice_matrices) +
                       (pass.by_keys ? std::min(of_values, tile.slice_matrices) : 0);
  return tile.line_matrices * (of_depth + of_values + 2 * sums) * tile.units.side *
         tile.units.side / (2 * tile.units.subgroup_width);
}

bool fits(const BackwardPass& pass, const MatrixLines& tile, const gpu::Limits& limits) {
  const int64_t quads = tile.columns() / 4;
  const int64_t bytes =
      tile.lines() * (16 * (quads + 2) + 8 * ((pass.by_keys ? 2 : 1) * quads + 2)) +
      tile.block(pass.problem.depth).bytes() + tile.block(pass.problem.value_depth).bytes() +
      4 * kMostPlanes * tile.columns() + kHeadSizeBytes;
  return bytes <= limits.workgroup_bytes && tile.threads() <= limits.workgroup_threads;
}

/// Four subgroups of a matrix of lines each, in as few slices as the registers allow.
std::optional<MatrixLines> matrix_lines(const BackwardPass& pass, const gpu::MatrixUnits& units,
                                        const gpu::Device& device) {
  // A thread needs a quad of the tile.
  MatrixLines tile{units, 4, 1,
                   std::max<int64_t>(4 * units.subgroup_width / (units.side * units.side), 1)};
  int64_t slices = 0;
  do {
    if (++slices > kMostSlices) return std::nullopt;
    tile.slice_matrices = ceil_div(tile.matrices(pass.width()), slices);
  } while (registers_of(pass, tile) > kMostLineRegisters);

  // Twice the lines halve the staging, which pays if no more workgroups would share a core anyway.
  MatrixLines tall = tile;
  const bool is_wide = 2 * registers_of(pass, tile) > kMostLineRegisters;
  (is_wide ? tall.subgroups : tall.line_matrices) *= 2;
  const int64_t threads = tiles_of(pass, tile.lines()) * tile.threads();
  if ((is_wide || !pass.by_keys) && threads >= 4 * gpu::threads_to_fill(device.info().kind) &&
      fits(pass, tall, device.limits())) {
    return tall;
  }
  for (; tile.subgroups > 0; tile.subgroups /= 2) {
    if (fits(pass, tile, device.limits())) return tile;
  }
  return std::nullopt;
}

/// A thread has 4 x 8 results of each product, or 4 x 4 if the pass would otherwise leave cores
/// idle. `doublings` make the tile taller.
gpu::ProductTile plain_tile(const BackwardPass& pass, const gpu::Device& device,
                            int doublings = 0) {
  const int64_t columns = std::clamp<int64_t>(ceil_power_of_two(pass.width()), 32, 128);
  const int64_t lines = (kPlainTileResults / std::max<int64_t>(columns, 64)) << doublings;
  const int64_t tiles = tiles_of(pass, lines) * ceil_div(pass.columns(), columns);
  const bool is_small =
      doublings == 0 &&
      tiles * lines * columns <= kSmallPassResults * gpu::threads_to_fill(device.info().kind);
  gpu::ProductTile tile{.column_blocks = columns == 32 || is_small ? 1 : 2};
  const int64_t lanes = columns / (4 * tile.column_blocks);
  for (int64_t teams = lines / 4;; teams /= 2) {
    tile.teams = {teams * lanes, lanes, 2};
    tile.steps = 32;
    if (!tile.fits(device.limits()) || tile.rows() < tile.steps) tile.steps = 16;
    if (tile.fits(device.limits()) || tile.rows() == tile.steps) return tile;
  }
}

/// What the parts of one pass's gradients may take.
int64_t room_for_parts(const gpu::Limits& limits) {
  return std::min({kMostSplitBytes, limits.binding_bytes / 4, limits.buffer_bytes / 4});
}

int64_t part_bytes(const BackwardPass& pass) {
  return 4 * pass.problem.batch * pass.problem.kv_heads * pass.lines() * round_up(pass.floats(), 8);
}

int64_t choose_splits(const BackwardPass& pass, const BackwardTiling& tiling,
                      const gpu::Device& device) {
  const int64_t threads =
      tiles_of(pass, tiling.lines()) * tiling.slices() * tiling.tile.teams.threads;
  const int64_t filling =
      (pass.problem.is_uneven() ? 2 : 1) * gpu::threads_to_fill(device.info().kind) / threads;
  const int64_t wanted =
      std::max(std::min(filling, pass.columns() / std::max(tiling.columns(), kLeastSplitColumns)),
               ceil_div(pass.columns(), 8 * kMaxRunKeys));
  return std::max<int64_t>(std::min(wanted, room_for_parts(device.limits()) / part_bytes(pass)), 1);
}

}  // namespace

int64_t BackwardPass::columns() const {
  const int64_t window = problem.left + problem.right + 1;
  return by_keys ? std::min(problem.queries, window) * problem.group()
                 : std::min(problem.keys, window);
}

BackwardTiling choose_backward_tiling(const BackwardPass& pass, const gpu::Device& device,
                                      const std::optional<gpu::MatrixUnits>& units,
                                      int64_t splits) {
  BackwardTiling tiling{pass};
  if (units) tiling.matrix = matrix_lines(pass, *units, device);
  tiling.tile =
      tiling.matrix ? gpu::ProductTile{{tiling.matrix->threads()}} : plain_tile(pass, device);
  tiling.splits = splits > 0 ? splits : choose_splits(pass, tiling, device);
  return tiling;
}

std::optional<BackwardTiling> single_pass(const Problem& problem, const gpu::Device& device,
                                          int64_t splits) {
  const int64_t most_parts = room_for_parts(device.limits()) / part_bytes({problem, false});
  for (const int doublings : {0, 1}) {
    BackwardTiling tiling{.pass = {problem, true}, .gives_dq = true};
    tiling.tile = plain_tile(tiling.pass, device, doublings);
    if (ceil_div(problem.keys, tiling.lines()) > most_parts || tiling.slices() > 1) continue;
    tiling.splits = splits > 0 ? splits : choose_splits(tiling.pass, tiling, device);
    return tiling;
  }
  return std::nullopt;
}

/// Each slice computes the scores and the dweights again.
double BackwardTiling::flops() const {
  const int64_t both = pass.problem.depth + pass.problem.value_depth;
  const int64_t depths = slices() * both + pass.floats() + (gives_dq ? pass.problem.depth : 0);
  return pass.problem.flops() * static_cast<double>(depths) / static_cast<double>(both);
}

}  // namespace flashmoon::attn
