#include "ops/attention.h"

#include "attention/gpu/plan.h"

namespace flashmoon::ops {
namespace {

std::optional<MutableTensorView> on_host(const std::optional<Operand>& operand) {
  return operand ? std::optional(host(*operand)) : std::nullopt;
}

std::optional<gpu::TensorView> on_gpu(const std::optional<Operand>& operand) {
  return resident(operand);
}

template <class Options>
Options converted(const BasicAppendOptions<Operand, Operand>& from, const auto& view_of) {
  return {view_of(from.kv_lengths), view_of(from.q_lengths),  view_of(from.q_offsets),
          view_of(from.kv_offsets), view_of(from.page_table), view_of(from.k_scales),
          view_of(from.v_scales)};
}

}  // namespace

void run_on_cpu(const Attend& op, int threads) {
  auto options = attn::converted<AttentionOptions>(op.options, on_host);
  options.threads = threads;
  attention_into(host(op.out), host(op.q), host(op.k), host(op.v), options);
}

void run_on_cpu(const AppendKv& op, int /*threads*/) {
  append_kv(host(op.k_cache), host(op.v_cache), host(op.k), host(op.v),
            converted<AppendOptions>(op.options, on_host));
}

void define(const Attend& op) {
  copy(host(op.out), reference::attention(host(op.q), host(op.k), host(op.v),
                                          attn::converted<AttentionOptions>(op.options, on_host)));
}

void define(const AppendKv& op) {
  reference::append_kv(host(op.k_cache), host(op.v_cache), host(op.k), host(op.v),
                       converted<AppendOptions>(op.options, on_host));
}

void append_kernels(gpu::Plan& plan, const Attend& op) {
  attn::append_attention(
      plan, attn::validate_resident(plan.device, resident(op.out), resident(op.q), resident(op.k),
                                    resident(op.v),
                                    attn::converted<gpu::AttentionOptions>(op.options, on_gpu)));
}

void append_kernels(gpu::Plan& plan, const AppendKv& op) {
  const std::vector<gpu::Dispatch> dispatches = gpu::prepare_append_kv(
      plan.device, resident(op.k_cache), resident(op.v_cache), resident(op.k), resident(op.v),
      converted<gpu::AppendOptions>(op.options, on_gpu));
  plan.dispatches.insert(plan.dispatches.end(), dispatches.begin(), dispatches.end());
}

std::vector<Operand> written_by(const Attend& op) {
  std::vector outputs{op.out};
  if (op.options.lse) outputs.push_back(*op.options.lse);
  return outputs;
}

std::vector<Operand> written_by(const AppendKv& op) {
  std::vector outputs{op.k_cache, op.v_cache};
  for (const auto& scales : {op.options.k_scales, op.options.v_scales}) {
    if (scales) outputs.push_back(*scales);
  }
  return outputs;
}

}  // namespace flashmoon::ops
