#include "attention/gpu/tiling.h"

namespace flashmoon::attn {
namespace {

constexpr int64_t kMaxDecodeRows = 16;
constexpr int64_t kMaxDecodeQuads = 256;
// D + DV. Beyond it, the next tile of keys does not fit a lone subgroup's registers.
constexpr int64_t kMaxMatrixDecodeWidth = 256;
// While the matrix kernel starts, each thread of the decode kernel gets through this much cache.
constexpr int64_t kMatrixStartNumbers = 192;
constexpr int64_t kLeastRunDepth = 64;
constexpr int64_t kMinTileRows = 32;
constexpr int64_t kMaxSplits = 128;
// A workgroup has this many threads, or twice as many if each has few sums.
constexpr int64_t kUsualThreads = 128;
// The quads of sums that a thread of the decode kernel has registers for, and what counts as few.
constexpr int64_t kDecodeSums = 8;
constexpr int64_t kFewDecodeSums = 4;
// A team is no wider than most GPUs' subgroups.
constexpr int64_t kMaxTeamLanes = 32;
// A thread of the prefill kernel holds up to four blocks of 4 x 4 scores.
constexpr int64_t kBlockScores = 16;
constexpr int64_t kMaxBlocks = 4;
// The tiles' heights, and how many times the two tallest must fill the adapter.
constexpr int64_t kHugeRows = 256;
constexpr int64_t kLargeRows = 128;
constexpr int64_t kMediumRows = 64;
constexpr int64_t kHugeFills = 8;
constexpr int64_t kLargeFills = 2;
// The tiles' widths. Only the middle one has room for the most rows.
constexpr int64_t kFewKeys = 32;
constexpr int64_t kUsualKeys = 64;
constexpr int64_t kManyKeys = 128;
// From this many keys on, splitting them fills the adapter better than shorter tiles do.
constexpr int64_t kLongRunKeys = 1024;
// The merge costs a dispatch, about as much as this many tiles of the decode kernel.
constexpr int64_t kMergeTiles = 4;
// What may be spent on splits that only keep the sums short.
constexpr int64_t kShortRunBytes = 32 << 20;
// With fewer multiply-adds than this in the longest row, a merge costs more than evenness gains.
constexpr int64_t kUnevenWork = 1 << 18;

int64_t quads_of(int64_t depth) { return ceil_div(depth, 4); }

int64_t power_of_two_in(int64_t size, int64_t least, int64_t most) {
  return std::clamp(ceil_power_of_two(size), least, most);
}

bool uses_decode_kernel(const Problem& problem, const Tuning& tuning) {
  return !problem.dropout &&
         quads_of(std::max(problem.depth, problem.value_depth)) <= kMaxDecodeQuads &&
         (tuning.kernel == Tuning::Kernel::automatic ? problem.packed_rows() <= kMaxDecodeRows
                                                     : tuning.kernel == Tuning::Kernel::decode);
}

/// Two quads for each lane keep the reductions short, but bytes must be loaded 16 at a time for
/// enough of them to be under way. Then as many rows as fit the registers.
Tiling decode_tiling(const Problem& problem, const gpu::Limits& limits) {
  const int64_t depth = std::max(problem.depth, problem.value_depth);
  const bool has_runs = problem.cache_type == DType::i8 && depth >= kLeastRunDepth;
  Tiling tiling{.decode = true, .decode_run = has_runs ? 4 : 1, .decode_folds = has_runs ? 1 : 0};
  gpu::Teams& teams = tiling.tile.teams;
  teams.lanes = has_runs ? power_of_two_in(ceil_div(depth, 16), 4, kMaxTeamLanes)
                         : power_of_two_in(ceil_div(depth, 8), 8, kMaxTeamLanes);
  const int64_t blocks = tiling.decode_blocks(depth);
  const int64_t most_rows = (has_runs ? 2 : 1) * kDecodeSums / ceil_power_of_two(blocks);
  tiling.decode_rows = power_of_two_in(problem.packed_rows(), 1, most_rows);
  const bool is_light =
      tiling.decode_rows * blocks <= kFewDecodeSums && 2 * teams.lanes >= kMaxTeamLanes;
  teams.threads = (is_light ? 2 : 1) * kUsualThreads;
  while (tiling.kept_teams() > 1 && (tiling.workgroup_bytes(problem) > limits.workgroup_bytes ||
                                     teams.threads > limits.workgroup_threads)) {
    teams.threads /= 2;
  }
  return tiling;
}

/// A tile of `rows` x `keys`, shared among 128 threads where it can be. Neighbouring threads hold
/// different rows, which makes both sides' loads broadcasts.
gpu::ProductTile prefill_tile(int64_t rows, int64_t keys, const gpu::Limits& limits) {
  const int64_t blocks =
      std::clamp<int64_t>(rows * keys / (kBlockScores * kUsualThreads), 1, kMaxBlocks);
  gpu::ProductTile tile{.row_blocks =
                            blocks == kMaxBlocks || (blocks == 2 && rows >= keys) ? 2 : 1};
  tile.column_blocks = blocks / tile.row_blocks;
  const int64_t lanes = keys / (4 * tile.column_blocks);
  tile.teams = {rows / (4 * tile.row_blocks) * lanes, lanes, 2};
  tile.fit_steps(limits);
  return tile.fits(limits) || rows == kMinTileRows ? tile : prefill_tile(rows / 2, keys, limits);
}

/// The tallest tile, which reuses most, that leaves enough workgroups to fill the adapter.
Tiling prefill_tiling(const Problem& problem, const gpu::Limits& limits, int64_t fill) {
  const int64_t keys = power_of_two_in(
      problem.block_cols > 0 ? problem.block_cols : problem.value_depth, kFewKeys, kManyKeys);
  const int64_t most_rows = keys == kUsualKeys ? kHugeRows : kLargeRows;
  const auto tile = [&](int64_t rows) {
    return Tiling{.tile =
                      prefill_tile(power_of_two_in(rows, kMinTileRows, most_rows), keys, limits)};
  };
  if (problem.block_rows > 0) return tile(problem.block_rows);
  const auto threads = [&](const Tiling& t) {
    return t.workgroups(problem) * t.tile.teams.threads;
  };
  const int64_t rows = problem.packed_rows();
  if (const Tiling huge = tile(rows); threads(huge) >= kHugeFills * fill) return huge;
  if (const Tiling large = tile(std::min(rows, kLargeRows)); threads(large) >= kLargeFills * fill) {
    return large;
  }
  const Tiling medium = tile(std::min(rows, kMediumRows));
  const bool enough =
      threads(medium) >= fill || (problem.keys >= kLongRunKeys && keys <= kUsualKeys);
  return enough ? medium : tile(kMinTileRows);
}

int64_t filling_splits(const Problem& problem, const Tiling& tiling, int64_t fill) {
  if (tiling.matrix) return matrix_splits(problem, *tiling.matrix, fill);
  // Finer work evens out the rows.
  const bool uneven =
      problem.is_uneven() && problem.queries * (problem.depth + problem.value_depth) >= kUnevenWork;
  return (uneven ? 2 : 1) * fill / (tiling.workgroups(problem) * tiling.tile.teams.threads);
}

int64_t choose_splits(const Problem& problem, const Tiling& tiling, const gpu::Limits& limits,
                      int64_t fill) {
  const int64_t keys = problem.keys_in_bounds();
  const int64_t tiles = keys / tiling.tile_keys();
  if (tiling.decode && tiles <= kMergeTiles) return 1;
  const int64_t wanted = filling_splits(problem, tiling, fill);
  const int64_t split_bytes =
      problem.batch * problem.heads * problem.queries * 16 * (quads_of(problem.value_depth) + 1);
  const int64_t fitting = std::min(limits.binding_bytes, limits.buffer_bytes) / split_bytes;
  // A thread of the decode kernel adds to its sums once for a tile, and not once for a key.
  const int64_t short_runs =
      std::min(ceil_div(tiling.decode ? tiles : keys, kMaxRunKeys), kShortRunBytes / split_bytes);
  const int64_t splits = std::max(std::min({wanted, tiles, kMaxSplits}), short_runs);
  return std::max<int64_t>(std::min(splits, fitting), 1);
}

}  // namespace

int64_t Tiling::workgroup_bytes(const Problem& problem) const {
  if (!decode) return tile.workgroup_bytes();
  const int64_t quads = decode_blocks(problem.value_depth) * tile.teams.lanes;
  return round_up(kept_teams() * decode_rows * (16 * quads + 8), 16) + tile.teams.scratch_bytes();
}

bool suits_matrix_units(const Problem& problem, gpu::AdapterKind kind, const Tuning& tuning) {
  if (!uses_decode_kernel(problem, tuning)) return true;
  const DType cache = problem.cache_type;
  const int64_t width = problem.depth + problem.value_depth;
  if (tuning.kernel == Tuning::Kernel::decode || cache == DType::f32 ||
      width > kMaxMatrixDecodeWidth) {
    return false;
  }
  // The decode kernel makes a pass over the cache for each four rows, and the matrix kernel one in
  // all. That one starts more slowly, and takes this many of the other's.
  const double cost = cache == DType::f16 ? 1.2 : 1.7;
  const double saved = static_cast<double>(ceil_div(problem.packed_rows(), 4)) - cost;
  const double numbers = static_cast<double>(problem.batch * problem.kv_heads) *
                         static_cast<double>(problem.keys_in_bounds() * width);
  return saved * numbers >= static_cast<double>(kMatrixStartNumbers * gpu::threads_to_fill(kind));
}

Tiling choose_tiling(const Problem& problem, const gpu::Limits& limits, gpu::AdapterKind kind,
                     const Tuning& tuning, const std::optional<gpu::MatrixUnits>& units) {
  const int64_t fill = gpu::threads_to_fill(kind);
  Tiling tiling;
  if (const auto matrix =
          units ? choose_matrix_tile(problem, *units, limits, fill) : std::nullopt) {
    tiling = {.tile = {.teams = {matrix->threads()}}, .matrix = matrix};
  } else if (uses_decode_kernel(problem, tuning)) {
    tiling = decode_tiling(problem, limits);
  } else {
    tiling = prefill_tiling(problem, limits, fill);
  }
  tiling.splits = tuning.splits > 0 ? tuning.splits : choose_splits(problem, tiling, limits, fill);
  return tiling;
}

}  // namespace flashmoon::attn
