// Validates an op and hands it to its kernel.
#include "core/message.h"
#include "cpu/parallel.h"
#include "ops/attention.h"
#include "ops/check.h"
#include "ops/cpu/kernels.h"
#include "ops/gpu/kernels.h"

namespace flashmoon::ops {
namespace {

const auto& lowered(const auto& op) { return op; }
Sample lowered(const Argmax& op) { return as_sample(op); }

}  // namespace

void run_any(const AnyOp& op, int threads) {
  require(threads >= 0, "threads is ", threads, ", but must not be negative");
  check_on_host(op, false);
  std::visit([&](const auto& any) { run_on_cpu(lowered(any), cpu::resolve_threads(threads)); }, op);
}

void run(const Op& op, int threads) { run_any(as_any(op), threads); }

void append_op(gpu::Plan& plan, const AnyOp& op) {
  check_on_device(op, plan.device);
  std::visit([&](const auto& any) { append_kernels(plan, lowered(any)); }, op);
}

std::vector<gpu::Dispatch> prepare(const gpu::Device& device, const Op& op) {
  gpu::Plan plan{device};
  append_op(plan, as_any(op));
  return plan.dispatches;
}

}  // namespace flashmoon::ops
