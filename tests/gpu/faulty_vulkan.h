// A stand-in for the Vulkan loader, under whose name it is preloaded. It passes every call on to
// the real one, until the GPU is made to fail.
//
// For a program that cannot call `fail_gpu`, LOSE_GPU_AT is the number of the submit at which the
// GPU is lost. With that variable, every adapter claims to be hardware, so that `auto` takes it,
// and has no matrix units, which are slow to emulate.
#pragma once

#include <cstdint>

enum class GpuFault : std::uint8_t {
  lost_in_submit,
  lost_in_wait,
  /// Work is accepted, and never done. A wait for it skips to its deadline.
  hang
};

/// The fault strikes at the `count`-th call of its kind from now, and lasts until a device is
/// opened. Returns whether the fault of the last call has struck.
extern "C" bool fail_gpu(GpuFault fault, long count);
