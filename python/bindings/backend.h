// The device that a call runs on.
#pragma once

#include "flashmoon/gpu.h"
#include "options.h"

namespace flashmoon::python {

/// What computes: the oracle, a GPU, or else the CPU.
struct Backend {
  bool is_reference = false;
  std::optional<gpu::Device> gpu{};

  const Accepted& accepted() const { return is_reference ? kForOracle : kForKernels; }
};

/// Backends are never freed: at exit, or in a forked child, the GPU's driver may be gone.
const Backend* open_backend(std::string_view device);

/// Of the latest call on this thread, if its device had one. It needs the GIL.
void issue_held_warning();

}  // namespace flashmoon::python
