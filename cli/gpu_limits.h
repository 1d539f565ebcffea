// Flags that make a large GPU stand in for a small one.
#pragma once

#include "commands.h"
#include "flashmoon/gpu.h"

namespace flashmoon::cli {

struct GpuLimitArguments {
  int workgroup_kib = 0;
  bool no_subgroups = false;

  void add_to(CLI::App& command) {
    command.add_option("--workgroup-kib", workgroup_kib, "Use at most this much workgroup memory")
        ->check(between(16, 1024));
    command.add_flag("--no-subgroups", no_subgroups, "Use no subgroup operations");
  }

  gpu::DeviceOptions options() const {
    return {.limits =
                gpu::Limits{.buffer_bytes = INT64_MAX,
                            .binding_bytes = INT64_MAX,
                            .workgroup_bytes = workgroup_kib > 0 ? workgroup_kib * 1024 : INT64_MAX,
                            .workgroup_threads = INT64_MAX,
                            .subgroups = !no_subgroups,
                            .matrix_units = true}};
  }
};

}  // namespace flashmoon::cli
