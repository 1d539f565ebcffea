// Chooses between GEMV and GEMM, and their tiles, from the shape and the device.
#include "ops/gpu/linear.h"

#include <algorithm>

#include "core/quantized.h"
#include "gpu/product_tile.h"
#include "ops/quantize.h"
#include "ops_wgsl.h"

namespace flashmoon::ops {
namespace {

using gpu::Grain;
// GEMV reads the weight once for each group of tokens: after the first, from cache at best.
constexpr int64_t kGroupTokens = 8;
// It is quicker than GEMM for two groups, and than matrix units for one.
constexpr int64_t kMaxGemvTokens = 2 * kGroupTokens;
// Shorter parts of the summed axis, or more of them, cost more to add up than they gain.
constexpr int64_t kMinSplitInputs = 128;
constexpr int64_t kMaxSplits = 8;

void add_output(gpu::Launch& launch, const LinearPiece& piece, Grain grain) {
  launch.flag("ACCUMULATE", piece.accumulate)
      .uniform("tokens", piece.tokens())
      .reads("bias", piece.bias, grain)
      .writes("out", piece.out, grain);
}

/// The names are those of gemv.wgsl.
struct GemvShape {
  int64_t side_rows;
  int64_t sides;
  int64_t tokens;
  gpu::Teams teams{};

  int64_t team_rows() const { return sides * side_rows; }
};

/// 32 lanes to a team, or more when that would leave the GPU partly idle. A band's four teams make
/// up a workgroup, which may then be larger.
GemvShape choose_gemv(const gpu::Device& device, const LinearPiece& piece, int64_t octets) {
  constexpr int64_t kThreads = 128;
  const bool quantized = is_quantized(piece.weight.dtype);
  GemvShape shape{quantized ? 4 : 1, quantized || piece.gate ? 1 : 2,
                  std::min(ceil_power_of_two(piece.tokens()), kGroupTokens)};
  const int64_t stride = quantized ? kBandRows / shape.side_rows : 1;
  const int64_t most_lanes = std::min(kThreads, device.limits().workgroup_threads / stride);
  const int64_t usual_lanes = device.info().kind == gpu::AdapterKind::software ? 8 : 32;
  const int64_t enough = 4 * gpu::threads_to_fill(device.info().kind);
  const int64_t teams = ceil_div(piece.outputs(), shape.team_rows());
  // Each result needs a lane to write it.
  int64_t lanes =
      std::max(std::min(ceil_power_of_two(octets), usual_lanes), shape.team_rows() * shape.tokens);
  while (2 * lanes <= most_lanes && lanes < octets && lanes * teams < enough) lanes *= 2;
  shape.teams = {std::max(lanes * stride, kThreads), lanes, stride};
  return shape;
}

void append_gemv(gpu::Plan& plan, const Linear& op, const LinearPiece& piece) {
  constexpr int64_t kMaxRounds = 4;
  const int64_t octets = ceil_div(piece.inputs(), 8);
  const GemvShape shape = choose_gemv(plan.device, piece, octets);
  const int64_t loads = ceil_div(octets, shape.teams.lanes);
  const auto epsilon = static_cast<float>(op.norm ? op.norm->epsilon : 0);
  gpu::Launch launch(plan.device, "gemv", shape.teams);
  add_linear_inputs(launch, piece, Grain::octets);
  add_output(launch, piece, Grain::elements);
  // Decoding repeats a few shapes without end.
  if (piece.tokens() % shape.tokens == 0) launch.fix_params();
  // Checks would cost decoding 5%. Without them a software adapter unrolls every loop.
  if (plan.device.info().kind != gpu::AdapterKind::software) launch.trust();
  launch.constant("OCTETS", octets)
      .constant("ROUNDS", ceil_div(loads, ceil_div(loads, kMaxRounds)))
      .constant("TOKENS", shape.tokens)
      .constant("TOKEN_PAIRS", shape.tokens / 2)
      .constant("TOKEN_BITS", std::countr_zero(static_cast<std::uint64_t>(shape.tokens)))
      .constant("SIDES", shape.sides)
      .constant("SIDE_ROWS", shape.side_rows)
      .uniform("epsilon_bits", std::bit_cast<std::uint32_t>(epsilon))
      .uniform("tail_start", piece.weight.shape[0])
      .reads("tail", piece.tail, Grain::octets)
      .reads("norm", resident(op.norm), Grain::octets)
      .include(wgsl::gemv)
      .append_to(plan,
                 ceil_div(piece.tokens(), shape.tokens) *
                     ceil_div(piece.outputs(), shape.team_rows() * shape.teams.count()),
                 piece.flops());
}

/// The largest tile that fills the GPU. Each has two blocks of columns, for the gate's sake.
gpu::ProductTile choose_tile(const gpu::Device& device, const LinearPiece& piece, int64_t splits) {
  struct Choice {
    gpu::Teams teams;
    int64_t row_blocks;
    /// How many times it must fill the GPU. A large tile's last wave leaves much of it idle.
    double fills;
  };
  const auto fill = static_cast<double>(gpu::threads_to_fill(device.info().kind));
  gpu::ProductTile tile;
  for (const auto& [teams, row_blocks, fills] : {Choice{{256, 16, 2}, 2, 4},
                                                 {{128, 16, 2}, 2, 1},
                                                 {{128, 8, 2}, 1, 0.5},
                                                 {{64, 8, 2}, 1, 0}}) {
    tile = {teams, row_blocks, 2};
    tile.fit_steps(device.limits());
    const auto threads =
        static_cast<double>(piece.workgroups(tile.rows(), tile.columns()) * splits * teams.threads);
    const bool is_used = tile.rows() < 2 * piece.tokens();
    if (tile.fits(device.limits()) && is_used && threads >= fills * fill) break;
  }
  return tile;
}

void append_sum(gpu::Plan& plan, const LinearPiece& piece, const gpu::TensorView& partials) {
  constexpr int64_t kThreads = 128;
  gpu::Launch launch(plan.device, "gemm sum", {kThreads});
  add_output(launch, piece, Grain::quads);
  launch.constant("SPLITS", partials.shape[0])
      .reads("x", partials)
      .include(wgsl::sum_splits)
      .append_to(plan, ceil_div(piece.tokens() * ceil_div(piece.outputs(), 4), kThreads));
}

/// Where the outputs are too few to fill the GPU, workgroups also divide the summed axis.
void append_gemm(gpu::Plan& plan, const Linear& op, const LinearPiece& piece) {
  // A gate needs whole sums, and a norm has cost a dispatch already.
  const int64_t most = op.norm || piece.gate ? 1 : most_splits(piece.inputs(), 16);
  const gpu::ProductTile tile = choose_tile(plan.device, piece, most);
  const int64_t workgroups = piece.workgroups(tile.rows(), tile.columns());
  const int64_t fill = gpu::threads_to_fill(plan.device.info().kind);
  const int64_t splits =
      std::min(ceil_power_of_two(ceil_div(fill, workgroups * tile.teams.threads)), most);

  gpu::Launch launch(plan.device, "gemm", tile.teams);
  add_linear_inputs(launch, piece, Grain::quads);
  tile.add_to(launch);
  launch.constant("DEPTH_QUADS", ceil_div(piece.inputs() / splits, 4))
      .constant("OUTPUT_BLOCKS", piece.gate ? 1 : 2)
      .include(wgsl::gemm);
  append_product(plan, launch, piece, workgroups, splits);
}

/// A dispatch of its own would take a small part, such as V in q8 after Q and K in q4, as long as
/// the rest.
bool can_have_tail(const LinearPiece& piece, const gpu::TensorView& tail) {
  return !piece.tail && !piece.gate && is_quantized(piece.weight.dtype) &&
         is_quantized(tail.dtype) && piece.outputs() % kBandRows == 0;
}

}  // namespace

void add_linear_inputs(gpu::Launch& launch, const LinearPiece& piece, Grain grain) {
  launch.reads("x", piece.x, grain)
      .reads("weight", piece.weight, grain)
      .reads("gate", piece.gate, grain)
      .flag("IS_GELU", piece.gate && piece.activation == Activation::gelu_tanh)
      .include(wgsl::maths);
}

int64_t most_splits(int64_t inputs, int64_t step) {
  int64_t splits = kMaxSplits;
  while (splits > 1 && (inputs % (step * splits) != 0 || inputs < kMinSplitInputs * splits)) {
    splits /= 2;
  }
  return splits;
}

void append_product(gpu::Plan& plan, gpu::Launch& launch, const LinearPiece& piece,
                    int64_t workgroups, int64_t splits) {
  LinearPiece target = piece;
  if (splits > 1) {
    target = {.x = piece.x, .out = plan.scratch({splits, piece.tokens(), piece.outputs()})};
  }
  add_output(launch, target, Grain::quads);
  launch.uniform("splits", splits)
      .include(wgsl::product_task)
      .append_to(plan, workgroups * splits, piece.flops());
  if (splits > 1) append_sum(plan, piece, target.out);
}

void append_kernels(gpu::Plan& plan, const Linear& op) {
  const bool is_fast = op.precision == Precision::fast && op.x.shape[0] > kGroupTokens;
  append_linear(plan, op, is_fast ? matrix_units_for_gemm(plan.device) : std::nullopt);
}

void append_linear(gpu::Plan& plan, const Linear& op,
                   const std::optional<gpu::MatrixUnits>& units) {
  // GEMV reads floats and quantized rows in different numbers at a time.
  const bool few = !units && op.x.shape[0] <= kMaxGemvTokens && !has_unlike_gate(op);
  std::vector<LinearPiece> pieces;
  for_each_piece(plan.device, op.weight, op.gate, [&](std::size_t part, Range rows, int64_t first) {
    const int64_t end = first + rows.size();
    const gpu::TensorView weight = resident(op.weight[part]).slice(0, rows.begin, rows.end);
    if (few && !pieces.empty() && can_have_tail(pieces.back(), weight)) {
      pieces.back().tail = weight;
      first -= pieces.back().outputs();
    } else {
      pieces.push_back({.x = resident(op.x),
                        .weight = weight,
                        .accumulate = op.accumulate,
                        .activation = op.activation});
    }
    LinearPiece& piece = pieces.back();
    piece.out = resident(op.out).slice(1, first, end);
    if (!op.gate.empty()) piece.gate = resident(op.gate[part]).slice(0, rows.begin, rows.end);
    if (op.bias) piece.bias = resident(*op.bias).slice(0, first, end);
  });
  if (units && append_matrix_gemm(plan, pieces, op.norm, *units)) return;
  if (op.norm && !few) {
    // Fused, the norm would be computed again for every tile of outputs.
    const gpu::TensorView normed = plan.scratch(op.x.shape, gpu::Scratch::input);
    append_kernels(plan, RmsNorm{normed, op.x, *op.norm});
    for (LinearPiece& piece : pieces) piece.x = normed;
  }
  for (const LinearPiece& piece : pieces) (few ? append_gemv : append_gemm)(plan, op, piece);
}

}  // namespace flashmoon::ops
