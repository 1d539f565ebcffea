// The ops that treat each token's row on its own.
#include <algorithm>

#include "ops/gpu/kernels.h"
#include "ops_wgsl.h"

namespace flashmoon::ops {
namespace {

using gpu::Grain;
using gpu::Launch;

constexpr int64_t kThreads = 128;

/// For an `out` of [T,W].
Launch over_rows(const gpu::Plan& plan, const char* label, const Operand& out, gpu::Teams teams) {
  Launch launch(plan.device, label, teams);
  launch.uniform("rows", out.shape[0])
      .uniform("quads", ceil_div(out.shape[1], 4))
      .writes("out", resident(out))
      .include(wgsl::maths);
  return launch;
}

void append_elementwise(gpu::Plan& plan, const char* label, const Operand& out, const Operand& x,
                        const std::optional<Operand>& gate) {
  over_rows(plan, label, out, {kThreads})
      .reads("x", resident(x))
      .reads("gate", resident(gate))
      .include(wgsl::elementwise)
      .append_to(plan, ceil_div(out.shape[0] * ceil_div(out.shape[1], 4), kThreads));
}

void append_gate_or_scale(gpu::Plan& plan, const Scale& scale, const std::optional<Gate>& gate) {
  over_rows(plan, gate ? "gate" : "scale", scale.out, {kThreads})
      .flag("GELU", gate && gate->curve == Gate::Curve::gelu_tanh)
      .flag("CAPPED", scale.cap.has_value())
      .uniform_float("factor", scale.factor)
      .uniform_float("cap", scale.cap.value_or(1))
      .reads("gate", gate ? std::optional(resident(gate->gate)) : std::nullopt)
      .include(wgsl::gate_or_scale)
      .append_to(plan, ceil_div(scale.out.shape[0] * ceil_div(scale.out.shape[1], 4), kThreads));
}

/// For `heads` [T,H,D]. Without `added`, they get a norm themselves.
void append_normed(gpu::Plan& plan, const gpu::TensorView& heads, double epsilon,
                   const std::optional<AddNormed>& added) {
  const int64_t quads = ceil_div(heads.shape[2], 4);
  const int64_t threads = std::clamp<int64_t>(ceil_power_of_two(quads), 32, 256);
  Launch(plan.device, added ? "add normed" : "norm heads", {threads, threads})
      .uniform("heads", heads.shape[1])
      .uniform("quads", quads)
      .uniform_float("epsilon", epsilon)
      .writes("out", heads)
      .reads("x", added ? std::optional(resident(added->x)) : std::nullopt)
      .reads("norm", added ? std::optional(resident(added->norm.weight)) : std::nullopt)
      .reads("factor", added ? resident(added->factor) : std::nullopt)
      .include(wgsl::maths)
      .include(wgsl::add_normed)
      .append_to(plan, heads.shape[0] * heads.shape[1]);
}

/// The last axis as [2, D/2].
std::optional<gpu::TensorView> in_halves(const std::optional<gpu::TensorView>& tensor) {
  if (!tensor) return std::nullopt;
  const gpu::TensorView view = with_rank_4(*tensor);
  const int64_t half = view.shape[3] / 2;
  return gpu::TensorView(view.data, view.dtype, {view.shape[1], view.shape[2], 2, half},
                         {view.strides[1], view.strides[2], half, 1});
}

/// The KV heads `cached`, and with the first of them all the queries.
void append_rope(gpu::Plan& plan, const Rope& op, Range cached) {
  const int64_t heads = op.out.shape[1];
  const int64_t query_heads = cached.begin == 0 ? heads : 0;
  const int64_t quads = ceil_div(op.out.shape[2] / 2, 4);
  const int64_t lanes = ceil_power_of_two(quads);
  const gpu::Teams teams{std::max<int64_t>(lanes, 64), lanes};
  std::optional<gpu::TensorView> keys;
  std::optional<gpu::TensorView> values;
  if (op.cache) {
    keys = resident(op.cache->keys).slice(0, cached.begin, cached.end);
    values = resident(op.cache->values).slice(0, cached.begin, cached.end);
  }
  const std::optional<Norm> key_norm = op.cache ? op.cache->key_norm : std::nullopt;
  const int64_t items = op.out.shape[0] * (query_heads + 2 * cached.size());
  const std::array<gpu::NamedTensor, 3> indices{{{"length", resident(op.length)},
                                                 {"positions", resident(op.positions)},
                                                 {"cache_rows", resident(op.cache_rows)}}};
  Launch(plan.device, "rope", teams)
      .constant("QUADS", quads)
      .uniform("rows", op.out.shape[0])
      .uniform("rotated_positions", op.rotations.shape[0])
      .uniform("cached_rows", keys ? keys->shape[1] : 1)
      .uniform("query_heads", query_heads)
      .uniform("cached_heads", cached.size())
      .uniform("first_key", heads + cached.begin)
      .uniform("first_value", (heads + op.x.shape[1]) / 2 + cached.begin)
      .uniform_float("query_epsilon", op.norm ? op.norm->epsilon : 0)
      .uniform_float("key_epsilon", key_norm ? key_norm->epsilon : 0)
      .reads("x", in_halves(resident(op.x)))
      .reads("rotations", in_halves(resident(op.rotations)))
      .reads_words(indices)
      .reads("query_norm", in_halves(resident(op.norm)))
      .reads("key_norm", in_halves(resident(key_norm)))
      .writes("out", in_halves(resident(op.out)))
      .writes("keys", in_halves(keys))
      .writes("values", in_halves(values))
      .include(wgsl::maths)
      .include(wgsl::position)
      .include(wgsl::rope)
      .append_to(plan, ceil_div(items, teams.threads / lanes));
}

}  // namespace

void append_kernels(gpu::Plan& plan, const Embed& op) {
  for_each_piece(plan.device, op.table, {}, [&](std::size_t part, Range rows, int64_t first) {
    over_rows(plan, "embed", op.out, {256})
        .uniform("first_token", first)
        .uniform("token_count", rows.size())
        .reads("table", resident(op.table[part]).slice(0, rows.begin, rows.end))
        .reads("tokens", resident(op.tokens), Grain::elements)
        .reads("length", resident(op.length), Grain::elements)
        .reads("positions", resident(op.positions), Grain::elements)
        .include(wgsl::position)
        .include(wgsl::embed)
        .append_to(plan, op.out.shape[0]);
  });
}

void append_kernels(gpu::Plan& plan, const RmsNorm& op) {
  over_rows(plan, "rms norm", op.out, {kThreads, kThreads})
      .uniform_float("epsilon", op.norm.epsilon)
      .reads("x", resident(op.x))
      .reads("norm", resident(op.norm.weight))
      .writes("residual", resident(op.residual))
      .include(wgsl::rms_norm)
      .append_to(plan, op.out.shape[0]);
}

void append_kernels(gpu::Plan& plan, const SiluMultiply& op) {
  append_elementwise(plan, "silu multiply", op.out, op.up, op.gate);
}

void append_kernels(gpu::Plan& plan, const Add& op) {
  append_elementwise(plan, "add", op.out, op.x, std::nullopt);
}

void append_kernels(gpu::Plan& plan, const AddNormed& op) {
  const gpu::TensorView out = resident(op.out);
  append_normed(plan,
                {out.data, out.dtype, {out.shape[0], 1, out.shape[1]}, {out.strides[0], 0, 1}},
                op.norm.epsilon, op);
}

void append_kernels(gpu::Plan& plan, const NormHeads& op) {
  append_normed(plan, resident(op.out), op.epsilon, std::nullopt);
}

void append_kernels(gpu::Plan& plan, const Gate& op) { append_gate_or_scale(plan, {op.out}, op); }
void append_kernels(gpu::Plan& plan, const Scale& op) { append_gate_or_scale(plan, op, {}); }

void append_kernels(gpu::Plan& plan, const Rope& op) {
  if (!op.cache) return append_rope(plan, op, {});
  const int64_t kv_heads = op.cache->keys.shape[0];
  const auto fits = [&](int64_t heads) {
    return std::max(gpu::binding_bytes(resident(op.cache->keys).slice(0, 0, heads)),
                    gpu::binding_bytes(resident(op.cache->values).slice(0, 0, heads))) +
               (heads < kv_heads ? gpu::kBindingAlignment : 0) <=
           plan.device.limits().binding_bytes;
  };
  int64_t step = kv_heads;
  while (step > 1 && !fits(step)) step = ceil_div(step, 2);
  for (int64_t first = 0; first < kv_heads; first += step) {
    append_rope(plan, op, {first, std::min(first + step, kv_heads)});
  }
}

}  // namespace flashmoon::ops
