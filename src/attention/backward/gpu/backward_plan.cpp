#include "attention/backward/gpu/backward_plan.h"

#include "attention/backward/gpu/backward_tiling.h"
#include "attention/backward/gpu/gradient_parts.h"
#include "attention/backward/gpu/row_statistics.h"
#include "attention/gpu/fragments.h"
#include "backward_wgsl.h"
#include "gpu/waiting.h"

namespace flashmoon {
namespace attn {
namespace {

/// `own` and `other` of backward_task.wgsl, with this after their names.
struct Operands {
  std::string_view suffix;
  gpu::TensorView own, other;
};

void add_matrix_kernel(gpu::Launch& launch, const MatrixLines& tile,
                       std::span<const Operands> all) {
  launch.use(tile.units)
      .constant("TILE_COLUMNS", tile.columns())
      .constant("LINE_MATRICES", tile.line_matrices)
      .constant("COLUMN_MATRICES", tile.column_matrices)
      .constant("SLICE_MATRICES", tile.slice_matrices)
      .constant("SLICE_PARTS", ceil_div(tile.slice_matrices, tile.column_matrices))
      .constant("STATISTIC_ROUNDS", ceil_div(kMostPlanes * tile.columns(), tile.threads()))
      .constant("LANE_LINES", tile.lines() * tile.columns() / (4 * tile.threads()));
  for (const auto& [suffix, own, other] : all) {
    const int64_t depth = own.shape[3];
    launch.stages(concat("other", suffix), tile.block(depth), other)
        .constant(concat("own", suffix, "_MATRICES"), tile.matrices(depth))
        .constant(concat("own", suffix, "_PARTS"), ceil_div(depth, tile.columns()))
        .constant(concat("other", suffix, "_SLICE_MATRICES"),
                  std::min(tile.matrices(depth), tile.slice_matrices))
        .include_for(suffix, wgsl::matrix_operands);
  }
  launch.include(wgsl::matrix_lines)
      .include(wgsl::matrix_statistics)
      .include(wgsl::matrix_backward);
}

/// `shares_heads` if the matrix kernel and the plain one each take the heads that suit them.
void append_pass(gpu::Plan& plan, const ResidentBackward& call, const RowStatistics& statistics,
                 const BackwardTiling& tiling, const gpu::GradientViews& targets,
                 bool shares_heads) {
  const BackwardPass& pass = tiling.pass;
  std::array<Operands, 2> operands{{{"", call.q, call.k}, {"_values", call.dout, call.v}}};
  gpu::Launch launch(
      plan.device,
      concat("attention ", tiling.matrix ? "matrix " : "", pass.by_keys ? "dk and dv" : "dq"),
      tiling.tile.teams);
  for (auto& [suffix, own, other] : operands) {
    if (pass.by_keys) std::swap(own, other);
    launch.reads(concat("own", suffix), own)
        .reads(concat("other", suffix), other,
               tiling.matrix ? gpu::Grain::fetches : gpu::Grain::quads);
  }
  const ResidentBatch batch = batch_of(call);
  const int64_t slots =
      pass.by_keys ? batch.key_slots(tiling.lines()) : batch.slots(tiling.lines(), call.group());
  launch.flag("BY_KEYS", pass.by_keys)
      .constant("DEPTH_QUADS", ceil_div(call.depth, 4))
      .constant("SLICES", tiling.slices())
      .uniform("slots", slots)
      .uniform("splits", tiling.splits)
      .uniform("entries", operands[0].own.shape[0])
      .writes("d_own", pass.by_keys ? targets.dk : targets.dq)
      .writes("dv", pass.by_keys ? std::optional(targets.dv) : std::nullopt)
      .writes("dq_parts", tiling.gives_dq ? std::optional(targets.dq) : std::nullopt);
  statistics.add_to(launch, shares_heads);
  add_options(launch, call);
  add_dropout(launch, call.dropout);
  launch.include(wgsl::backward_task).include(wgsl::column_tiles).include(wgsl::derivatives);
  if (tiling.matrix) {
    add_matrix_kernel(launch, *tiling.matrix, operands);
  } else {
    add_weighing(launch, tiling.tile);
    // Checks would take a tenth of its time. Without them a software adapter unrolls every loop.
    if (plan.device.info().kind != gpu::AdapterKind::software) launch.trust();
    launch.constant("KEY_ROUNDS", tiling.tile.rounds(tiling.lines(), 4))
        .include(wgsl::dq_parts)
        .include(wgsl::plain_backward);
  }
  launch.append_to(plan, slots * call.kv_heads * tiling.slices() * tiling.splits, tiling.flops());
}

void append_whole(gpu::Plan& plan, const ResidentBackward& call,
                  const std::optional<gpu::MatrixUnits>& units, int64_t splits) {
  require(call.packed_rows() <= INT32_MAX, kBackward, ": ", call.packed_rows(),
          " queries for one KV head are too many for a GPU");
  const bool has_scores = call.q.elements() > 0 && call.k.elements() > 0;
  const RowStatistics statistics(plan, call, has_scores && units);
  if (call.dsinks) statistics.append_sinks_gradient(*call.dsinks);
  if (!has_scores) return GradientParts(plan, call, 0, 0).append_sum();

  const Problem problem = typical_problem(call);
  const bool has_plain_rows = call.is_padded() && !call.q_lengths && !call.kv_lengths && !call.mask;
  if (const auto only =
          !units && has_plain_rows ? single_pass(problem, plan.device, splits) : std::nullopt) {
    const GradientParts parts(plan, call, ceil_div(call.keys, only->lines()), only->splits,
                              only->lines());
    append_pass(plan, call, statistics, *only, parts.targets(), false);
    return parts.append_sum();
  }
  const std::array tilings{choose_backward_tiling({problem, false}, plan.device, units, splits),
                           choose_backward_tiling({problem, true}, plan.device, units, splits)};
  const GradientParts parts(plan, call, tilings[0].splits, tilings[1].splits);
  for (const BackwardTiling& tiling : tilings) {
    append_pass(plan, call, statistics, tiling, parts.targets(), tiling.matrix.has_value());
  }
  parts.append_sum();
  for (const BackwardTiling& tiling : tilings) {
    if (!tiling.matrix) continue;
    append_pass(plan, call, statistics, choose_backward_tiling(tiling.pass, plan.device, {}, 1),
                call, true);
  }
}

/// The gradients follow each other on the axis of rows. dout is far below f16's range.
Async<Tensor> backward_trial(const gpu::Device& device, std::optional<gpu::MatrixUnits> units) {
  constexpr int64_t kRows = 40;
  constexpr int64_t kDepth = 24;
  const auto tensor = [&](DType dtype, int64_t rows, double (*size)(int64_t)) {
    return device.upload(gpu::trial_tensor(dtype, {1, 1, rows, kDepth}, size));
  };
  const auto room = [&](int64_t rows) { return device.alloc(DType::f32, {1, 1, rows, kDepth}); };
  const gpu::TensorView k = tensor(DType::f16, kRows + 1, [](int64_t) { return 1.0; });
  const ResidentBackward call = validate_backward<gpu::TensorView, gpu::TensorView>(
      {room(kRows), room(kRows + 1), room(kRows + 1)},
      {tensor(DType::f16, kRows, [](int64_t) { return 1.0; }), k, k, room(kRows),
       device.alloc(DType::f32, {1, 1, kRows}),
       tensor(DType::bf16, kRows, [](int64_t) { return 1e-9; })},
      {}, std::identity());
  gpu::Plan plan{device};
  append_whole(plan, call, units, 1);
  plan.submit();
  Tensor all(DType::f32, {1, 1, 3 * kRows + 2, kDepth});
  int64_t row = 0;
  for (const gpu::TensorView& gradient : {call.dq, call.dk, call.dv}) {
    const Tensor own = co_await gpu::download(device, gradient);
    copy(all.view().slice(2, row, row + own.shape()[2]), own);
    row += own.shape()[2];
  }
  co_return all;
}

}  // namespace

void append_backward(gpu::Plan& plan, const ResidentBackward& call, const Tuning& tuning) {
  const gpu::Device& device = plan.device;
  const int64_t limit = device.limits().binding_bytes;
  // A mask's summary may take the other half.
  const bool has_large_statistics = 2 * RowStatistics::bytes_for(call) > limit && can_halve(call);
  if (has_large_statistics || needs_halving(call, limit, gpu::binding_bytes)) {
    for (const ResidentBackward& half : halves_of(call)) append_backward(plan, half, tuning);
    return;
  }
  const auto units =
      gpu::wants_matrix_units(device, call.precision) && !call.has_tiny_scale()
          ? gpu::checked_matrix_units(device, gpu::MatrixKernel::backward, backward_trial)
          : std::nullopt;
  append_whole(plan, call, units, tuning.splits);
}

Async<> check_backward_matrix_units(const gpu::Device& device) {
  return gpu::check_matrix_kernel(device, gpu::MatrixKernel::backward, backward_trial);
}

}  // namespace attn

std::vector<gpu::Dispatch> gpu::prepare_attention_backward(const Device& device,
                                                           const GradientViews& gradients,
                                                           const BackwardInputs& inputs,
                                                           const AttentionOptions& options) {
  const attn::ResidentBackward call =
      attn::validate_backward(gradients, inputs, options, std::identity());
  attn::check_buffers(device, attn::kBackward, call);
  call.for_each_two_outputs([](const auto&... two) { attn::check_apart(attn::kBackward, two...); });
  Plan plan{device};
  attn::append_backward(plan, call);
  return std::move(plan.dispatches);
}

}  // namespace flashmoon
