// Linear on matrix units: its tiles, the narrowing of x, and its check.
#include "gpu/waiting.h"
#include "ops/gpu/linear.h"
#include "ops_wgsl.h"

namespace flashmoon::ops {
namespace {

using gpu::Grain;

// x is padded to a multiple of the longest step.
constexpr int64_t kLongStep = 64;

/// The names are those of matrix_gemm.wgsl.
struct GemmTile {
  gpu::MatrixUnits units;
  /// The subgroups form a grid of this many rows, and two columns.
  int64_t grid_rows;
  int64_t row_matrices;
  /// Those of the weight and of the gate together.
  int64_t column_matrices;
  /// How much of the summed axis is staged at a time.
  int64_t step;

  int64_t subgroups() const { return 2 * grid_rows; }
  int64_t threads() const { return subgroups() * units.subgroup_width; }
  int64_t rows() const { return grid_rows * row_matrices * units.side; }
  int64_t columns() const { return 2 * column_matrices * units.side; }

  bool fits(const gpu::Limits& limits) const {
    const int64_t halves = gpu::StagedBlock{rows() + columns(), step / 8}.bytes();
    const int64_t floats = subgroups() * units.side * 4 * (units.side + 4);
    return halves + floats + 4 * columns() + 32 <= limits.workgroup_bytes &&
           threads() <= limits.workgroup_threads;
  }
};

GemmTile smallest_tile(const gpu::MatrixUnits& units) { return {units, 2, 2, 2, kLongStep / 2}; }

/// How many times the summed axis must be split to fill the GPU, whether or not it can be.
int64_t splits_to_fill(const gpu::Device& device, const LinearPiece& piece, const GemmTile& tile) {
  const int64_t threads = piece.workgroups(tile.rows(), tile.columns()) * tile.threads();
  return ceil_power_of_two(ceil_div(3 * gpu::threads_to_fill(device.info().kind), 4 * threads));
}

int64_t most_splits(const LinearPiece& piece, const GemmTile& tile) {
  return piece.gate ? 1 : ops::most_splits(piece.inputs(), tile.step);
}

/// The largest tile that fills the GPU with a few splits. Long steps read whole lines of the cache.
GemmTile choose_gemm_tile(const gpu::Device& device, const LinearPiece& piece,
                          const gpu::MatrixUnits& units) {
  constexpr int64_t kFewSplits = 4;
  const GemmTile large{units, 4, 2, 4, kLongStep};
  if (large.fits(device.limits()) && large.rows() < 2 * piece.tokens() &&
      splits_to_fill(device, piece, large) <= std::min(most_splits(piece, large), kFewSplits)) {
    return large;
  }
  const GemmTile small{units, 2, 2, 2, kLongStep};
  return small.fits(device.limits()) ? small : smallest_tile(units);
}

/// norm(x) = halves · factors, row by row.
struct NarrowRows {
  gpu::TensorView halves, factors;
};

NarrowRows append_narrowing(gpu::Plan& plan, const gpu::TensorView& x,
                            const std::optional<Norm>& norm) {
  constexpr int64_t kThreads = 128;
  const int64_t tokens = x.shape[0];
  const Layout halves(DType::f16, {tokens, round_up(x.shape[1], kLongStep)});
  const int64_t factors_at = round_up(halves.bytes(), gpu::kBindingAlignment);
  const gpu::Address memory = plan.scratch({factors_at / 4 + tokens}, gpu::Scratch::input).data;
  NarrowRows rows{{memory, halves.dtype, halves.shape},
                  {memory + factors_at, DType::f32, {tokens}}};
  gpu::Launch(plan.device, "gemm input", {kThreads, kThreads})
      .uniform_float("epsilon", norm ? norm->epsilon : 0)
      .reads("x", x)
      .reads("norm", resident(norm))
      .writes("out", rows.halves)
      .writes("row_factors", rows.factors, Grain::elements)
      .include(wgsl::maths)
      .include_scaling()
      .include(wgsl::narrow_rows)
      .append_to(plan, tokens);
  return rows;
}

void append_narrow_piece(gpu::Plan& plan, const LinearPiece& piece, const gpu::TensorView& factors,
                         const gpu::MatrixUnits& units) {
  const GemmTile tile = choose_gemm_tile(plan.device, piece, units);
  const int64_t workgroups = piece.workgroups(tile.rows(), tile.columns());
  const int64_t splits =
      std::min(splits_to_fill(plan.device, piece, tile), most_splits(piece, tile));
  const int64_t sides = piece.gate ? 2 : 1;
  const gpu::StagedBlock weight_block{tile.columns() / sides, tile.step / 8};

  gpu::Launch launch(plan.device, "matrix gemm", {tile.threads()});
  add_linear_inputs(launch, piece, Grain::fetches);
  launch.use(units)
      .stages("x", {tile.rows(), tile.step / 8}, piece.x)
      .stages("weight", weight_block, piece.weight)
      .stages("gate", weight_block, piece.gate)
      .reads("row_factors", factors, Grain::elements)
      .constant("ROW_MATRICES", tile.row_matrices)
      .constant("COLUMN_MATRICES", tile.column_matrices)
      .constant("OUTPUT_MATRICES", tile.column_matrices / sides)
      .constant("SUM_ROUNDS", ceil_div(units.side * units.side / 4, units.subgroup_width))
      .constant("STEP_OCTETS", tile.step / 8)
      .constant("STEP_MATRICES", tile.step / units.side)
      .uniform("split_octets", piece.inputs() / 8 / splits)
      .include(wgsl::matrix_gemm);
  append_product(plan, launch, piece, workgroups, splits);
}

/// x is far outside f16's range. The first tiles' weights fit it with the usual factor, and the
/// rest need their own.
Async<Tensor> gemm_trial(const gpu::Device& device, std::optional<gpu::MatrixUnits> units) {
  const auto x_size = [](int64_t row) { return row % 2 == 0 ? 1e6 : 1e-6; };
  const auto weight_size = [](int64_t row) { return row < 64 ? 3e-6 : 1e-6; };
  const Linear op{device.alloc(DType::f32, {40, 72}),
                  device.upload(gpu::trial_tensor(DType::f32, {40, 96}, x_size)),
                  {device.upload(gpu::trial_tensor(DType::bf16, {72, 96}, weight_size))}};
  gpu::Plan plan{device};
  append_linear(plan, op, units);
  plan.submit();
  co_return co_await gpu::download(device, resident(op.out));
}

}  // namespace

bool append_matrix_gemm(gpu::Plan& plan, std::span<const LinearPiece> pieces,
                        const std::optional<Norm>& norm, const gpu::MatrixUnits& units) {
  if (pieces.empty() || !smallest_tile(units).fits(plan.device.limits())) return false;
  const NarrowRows rows = append_narrowing(plan, pieces.front().x, norm);
  for (LinearPiece piece : pieces) {
    piece.x = rows.halves;
    append_narrow_piece(plan, piece, rows.factors, units);
  }
  return true;
}

Async<> check_matrix_units(const gpu::Device& device) {
  return gpu::check_matrix_kernel(device, gpu::MatrixKernel::gemm, gemm_trial);
}

std::optional<gpu::MatrixUnits> matrix_units_for_gemm(const gpu::Device& device) {
  return gpu::checked_matrix_units(device, gpu::MatrixKernel::gemm, gemm_trial);
}

}  // namespace flashmoon::ops
