#include "attention/gpu/plan.h"

#include "attention/gpu/fragments.h"
#include "attention/gpu/small_inputs.h"
#include "attention/slices.h"
#include "attention_wgsl.h"
#include "core/message.h"
#include "gpu/waiting.h"

namespace flashmoon {
namespace attn {
namespace {

using gpu::Grain;

/// What softmax.wgsl needs, but for the sinks. Only the kernel that finishes the rows binds their
/// tensors.
void add_softmax(gpu::Launch& launch, const ResidentCall& call, bool finishes) {
  const auto if_finishing = [&](const std::optional<gpu::TensorView>& tensor) {
    return finishes ? tensor : std::nullopt;
  };
  add_logits(launch, call);
  launch.writes("out", if_finishing(call.out))
      .writes("lse", if_finishing(call.lse), Grain::elements)
      .include(wgsl::softmax);
}

void add_decode(gpu::Launch& launch, const Problem& problem, const Tiling& tiling) {
  launch.constant("TILE_ROWS", tiling.decode_rows)
      .constant("FOLDS", tiling.decode_folds)
      .constant("KEPT_TEAMS", tiling.kept_teams())
      .include(wgsl::decode);
  for (const auto& [name, depth] : {std::pair{"k", problem.depth}, {"v", problem.value_depth}}) {
    launch.constant(concat(name, "_BLOCKS"), tiling.decode_blocks(depth))
        .include_for(name, wgsl::decode_side);
  }
}

void add_prefill(gpu::Launch& launch, const Problem& problem, const Tiling& tiling) {
  add_weighing(launch, tiling.tile);
  launch.constant("SLICES", tiling.slices(problem)).include(wgsl::key_quads).include(wgsl::prefill);
}

void append_merge(gpu::Plan& plan, const ResidentCall& call, const gpu::TensorView& partials) {
  const int64_t splits = partials.shape[2];
  const int64_t quads = ceil_div(call.value_depth, 4);
  const int64_t lanes = std::min<int64_t>(ceil_power_of_two(quads), 16);
  const int64_t items = call.out.elements() / call.value_depth * ceil_div(quads, lanes);
  // Few sizes, so that a cache of a new length rarely compiles a new kernel.
  const bool has_many_rows = 2 * items * lanes >= gpu::threads_to_fill(plan.device.info().kind);
  const int64_t sharers = has_many_rows ? 1 : splits > 4 ? 16 : 2;
  const int64_t teams = has_many_rows ? 128 / lanes : sharers;
  gpu::Launch launch(plan.device, "attention merge", {lanes * teams, lanes});
  add_softmax(launch, call, true);
  launch.constant("SHARERS", sharers)
      .uniform("heads", partials.shape[0])
      .uniform("rows", call.packed_rows())
      .uniform("splits", splits)
      .reads("sinks", call.sinks, Grain::elements)
      .reads("partials", partials)
      .include(wgsl::merge)
      .append_to(plan, ceil_div(items * sharers, teams));
}

/// With every option, there is no binding left for both out and lse, and the merge writes them.
bool needs_merge(const ResidentCall& call) {
  return call.lse && 5 + fewest_small_bindings(call) > gpu::kMaxStorageBuffers;
}

Shape partials_shape(const ResidentCall& call, int64_t splits) {
  return {call.q.shape[0] * call.kv_heads, call.packed_rows(), splits,
          round_up(call.value_depth, 4) + 4};
}

/// The keys grow, so that the outputs must be rescaled, and V is beyond f16's range.
Async<Tensor> attention_trial(const gpu::Device& device, std::optional<gpu::MatrixUnits> units) {
  const auto tensor = [&](DType dtype, int64_t heads, int64_t rows, double (*size)(int64_t)) {
    return device.upload(gpu::trial_tensor(dtype, {1, heads, rows, 24}, size));
  };
  const ResidentCall call = validate<gpu::TensorView, gpu::TensorView>(
      device.alloc(DType::f32, {1, 2, 40, 24}),
      tensor(DType::f16, 2, 40, [](int64_t) { return 1.0; }),
      tensor(DType::f16, 1, 100, [](int64_t key) { return key < 70 ? 2.0 : 20.0; }),
      tensor(DType::bf16, 1, 100, [](int64_t) { return 1e6; }), {.causal = true});
  gpu::Plan plan{device};
  append_tiled(plan, call,
               choose_tiling(call, device.limits(), device.info().kind, {.splits = 1}, units));
  plan.submit();
  co_return co_await gpu::download(device, call.out);
}

}  // namespace

Problem typical_problem(const ResidentCall& call) {
  Problem problem = call;
  if (call.q_offsets) problem.queries = ceil_div(call.queries, call.batch);
  if (call.kv_offsets) problem.keys = ceil_div(call.keys, call.batch);
  return problem;
}

void append_tiled(gpu::Plan& plan, const ResidentCall& call, const Tiling& tiling) {
  require(call.packed_rows() <= INT32_MAX, "attention: ", call.packed_rows(),
          " queries for one KV head are too many for a GPU");
  std::optional<gpu::TensorView> partials;
  if (tiling.splits > 1 || needs_merge(call)) {
    partials = plan.scratch(partials_shape(call, tiling.splits));
  }
  const char* prefill = tiling.matrix ? "attention matrix prefill" : "attention prefill";
  gpu::Launch launch(plan.device, tiling.decode ? "attention decode" : prefill, tiling.tile.teams);
  const Grain grain = tiling.matrix ? Grain::fetches : Grain::quads;
  const Grain cache_grain = tiling.decode_run > 1 ? Grain::runs : grain;
  add_softmax(launch, call, !partials);
  add_bounds(launch, call);
  add_options(launch, call);
  add_dropout(launch, call.dropout);
  const auto block_quads = [](int64_t depth, const std::optional<gpu::TensorView>& scales) {
    return ceil_div(depth, 4) / (scales ? scales->shape[3] : 1);
  };
  const int64_t slots = batch_of(call).slots(tiling.tile_rows(), call.group());
  launch.constant("DEPTH_QUADS", ceil_div(call.depth, 4))
      .constant("k_QUADS", ceil_div(call.depth, 4))
      .constant("v_QUADS", ceil_div(call.value_depth, 4))
      .constant("k_BLOCK_QUADS", block_quads(call.depth, call.k_scales))
      .constant("v_BLOCK_QUADS", block_quads(call.value_depth, call.v_scales))
      .uniform("slots", slots)
      .uniform("splits", tiling.splits)
      .reads("q", call.q, grain)
      .reads("k", call.k, cache_grain)
      .reads("v", call.v, cache_grain)
      .writes("partials", partials)
      .include(wgsl::task);
  const SmallInputs small(plan, call, tiling.matrix.has_value());
  small.bind(launch,
             {{"sinks", partials ? std::nullopt : call.sinks},
              {"alibi_slopes", call.alibi_slopes},
              {"step", call.step}},
             {{"mask", call.mask},
              {"k_scales", call.k_scales},
              {"v_scales", call.v_scales},
              {"summary", small.summary()}});
  small.add_skipping(launch, tiling.tile_rows());
  if (tiling.matrix) {
    tiling.matrix->add_to(launch, call);
  } else {
    (tiling.decode ? add_decode : add_prefill)(launch, call, tiling);
  }
  // Each slice of V computes the scores again.
  const double repeats = static_cast<double>(call.depth * tiling.slices(call) + call.value_depth) /
                         static_cast<double>(call.depth + call.value_depth);
  launch.append_to(plan, slots * call.kv_heads * tiling.slices(call) * tiling.splits,
                   typical_problem(call).flops() * repeats);
  if (partials) append_merge(plan, call, *partials);
}

void append_attention(gpu::Plan& plan, const ResidentCall& call, const Tuning& tuning) {
  if (call.out.elements() == 0) return;
  const int64_t limit = plan.device.limits().binding_bytes;
  const bool has_large_partials =
      needs_merge(call) && Layout(DType::f32, partials_shape(call, 1)).bytes() > limit;
  if (needs_halving(call, limit, gpu::binding_bytes) || (has_large_partials && can_halve(call))) {
    for (const ResidentCall& half : halves_of(call)) append_attention(plan, half, tuning);
    return;
  }
  const gpu::Device& device = plan.device;
  const auto units =
      could_use_matrix_units(device, call, tuning)
          ? gpu::checked_matrix_units(device, gpu::MatrixKernel::attention, attention_trial)
          : std::nullopt;
  append_tiled(
      plan, call,
      choose_tiling(typical_problem(call), device.limits(), device.info().kind, tuning, units));
}

bool could_use_matrix_units(const gpu::Device& device, const ResidentCall& call,
                            const Tuning& tuning) {
  const Problem problem = typical_problem(call);
  return gpu::wants_matrix_units(device, problem.precision) &&
         suits_matrix_units(problem, device.info().kind, tuning);
}

Async<> check_matrix_units(const gpu::Device& device) {
  return gpu::check_matrix_kernel(device, gpu::MatrixKernel::attention, attention_trial);
}

ResidentCall validate_resident(const gpu::Device& device, const gpu::TensorView& out,
                               const gpu::TensorView& q, const gpu::TensorView& k,
                               const gpu::TensorView& v, const gpu::AttentionOptions& options) {
  const ResidentCall call = validate(out, q, k, v, options);
  check_buffers(device, "attention", call);
  if (call.lse) check_apart("attention", "out", call.out, "lse", *call.lse);
  return call;
}

}  // namespace attn

std::vector<gpu::Dispatch> gpu::prepare_attention(const Device& device, const TensorView& out,
                                                  const TensorView& q, const TensorView& k,
                                                  const TensorView& v,
                                                  const AttentionOptions& options) {
  Plan plan{device};
  attn::append_attention(plan, attn::validate_resident(device, out, q, k, v, options));
  return std::move(plan.dispatches);
}

}  // namespace flashmoon
