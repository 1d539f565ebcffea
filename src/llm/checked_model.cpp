#include "llm/checked_model.h"

#include "llm/checks.h"
#include "llm/loading.h"

namespace flashmoon::llm {
namespace {

/// `fallback` is told only once the model is known to be sound and to fit. Otherwise the GPU would
/// be blamed for the model's fault.
Async<Model> load_on(const Sources& files, Quantization quantization,
                     const std::optional<gpu::Device>& device, LoadHost& host,
                     const std::string& fallback) {
  const int threads = host.threads(device);
  const auto backend = device ? gpu_backend(*device, threads) : cpu_backend(threads);
  const Warn warn = [&](std::string_view warning) { host.warn(warning); };
  Blueprint blueprint = co_await read_blueprint(files, quantization, *backend, warn);
  const Config& config = blueprint.config;
  PlacedNetwork placed =
      co_await reserve_network(config, blueprint.checkpoint, quantization, backend);
  if (!fallback.empty()) host.warn_of_fallback(fallback);
  const PlacedNetwork planned = plan_network(config, blueprint.checkpoint, quantization);
  co_await host.prepare(planned.transfers, threads);
  co_await backend->fill(placed.transfers, [&](int64_t bytes) { host.on_copied(bytes); });
  co_return Access::make_model({std::move(blueprint), std::move(placed.network), threads});
}

Async<Agreement> pass_gate(const Model& model, const gpu::Device& device) {
  const ModelState& state = Access::state(model);
  const Agreement gate = co_await check_against_cpu(state.network, state.checkpoint, state.threads);
  if (gate.matches()) co_return gate;
  throw Mismatch(concat("MISMATCH: ", device.info().name, " differs from the CPU at ", gate.op,
                        ", by ", gate.error, " (tolerance ", gate.tolerance, ")"));
}

}  // namespace

Async<Model> load_model(const Sources& files, Quantization quantization,
                        const std::optional<gpu::Device>& device, LoadHost& host) {
  co_return co_await load_on(files, quantization, device, host, "");
}

Async<CheckedModel> load_checked(const Sources& files, Quantization quantization,
                                 bool may_fall_back, LoadHost& host) {
  std::string fallback;
  try {
    if (const std::optional<gpu::Device> device = co_await host.open_device()) {
      const Model model = co_await load_model(files, quantization, device, host);
      host.on_checking();
      const Agreement gate = co_await pass_gate(model, *device);
      co_return CheckedModel{model, device, gate};
    }
  } catch (const Error& error) {
    const bool is_the_gpus = dynamic_cast<const OutOfMemory*>(&error) != nullptr ||
                             dynamic_cast<const Mismatch*>(&error) != nullptr ||
                             host.may_be_the_gpus_fault(error);
    if (!may_fall_back || !is_the_gpus) throw;
    fallback = concat(error.what(), "; using the CPU");
  }
  const Model model = co_await load_on(files, quantization, std::nullopt, host, fallback);
  co_return CheckedModel{model};
}

}  // namespace flashmoon::llm
