// flashmoon devices
#include <cstdio>

#include "bench/measure.h"
#include "commands.h"
#include "core/message.h"
#include "gpu/matrix_units.h"
#include "llm/backend.h"

namespace flashmoon::cli {
namespace {

std::string capabilities_of(int adapter) {
  try {
    std::string units = ", matrix units";
    const auto give_up = [&](std::string_view why) { units = concat("\n       Warning: ", why); };
    const gpu::Device device = gpu::Device::open({.adapter = adapter, .on_warning = give_up});
    if (gpu::wants_matrix_units(device, Precision::automatic)) {
      llm::gpu_backend(device)->check_fast_kernels().get();
    } else {
      units += " (emulated; only for --precision fast)";
    }
    const gpu::Limits& limits = device.limits();
    return concat("bindings of ", limits.binding_bytes >> 20, " MiB, ",
                  limits.workgroup_bytes >> 10, " KiB of workgroup memory, ",
                  limits.subgroups ? "subgroups" : "no subgroups",
                  limits.matrix_units ? units : "");
  } catch (const Error& error) {
    return error.what();
  }
}

void list_devices() {
  const std::vector<gpu::AdapterInfo> adapters = gpu::adapters();
  std::printf("cpu    %s\n", bench::describe(std::nullopt).c_str());
  for (int index = 0; index < std::ssize(adapters); ++index) {
    const auto& [name, driver, backend, kind] = adapters[index];
    const std::string lines = concat("gpu:", index, "  ", name, ", ", kind, "\n       ", backend,
                                     ", ", driver, "\n       ", capabilities_of(index));
    std::puts(lines.c_str());
  }
  const bool hardware = !adapters.empty() && adapters[0].kind != gpu::AdapterKind::software;
  std::printf("auto   picks %s\n", hardware ? "gpu:0" : "cpu");
}

}  // namespace

void add_devices(CLI::App& app) {
  app.add_subcommand("devices", "List the CPU and the GPUs, best first")->callback(list_devices);
}

}  // namespace flashmoon::cli
