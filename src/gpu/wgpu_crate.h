// The C ABI of the Rust library in wgpu_crate/, which must agree with every line here.
//
// A `void*` that a function returns is an object to release, or null after a failure. Slices and
// other objects are borrowed for the call. No callback may throw.
#pragma once

#include "gpu/driver.h"

namespace flashmoon::gpu::crate {

template <class T>
struct Slice {
  const T* data;
  std::size_t size;
};

using Text = Slice<char>;

enum class Fault : std::uint8_t { invalid, out_of_memory, lost, timeout };

/// Is told if a call fails.
struct Reporter {
  void* to;
  void (*report)(void* to, Fault fault, Text message);
};

struct Abilities {
  std::uint64_t buffer_bytes;
  std::uint64_t binding_bytes;
  std::uint32_t workgroup_bytes;
  std::uint32_t workgroup_threads;
  bool subgroups;
  bool timestamps;
  bool matrix_units;
};

struct AdapterFacts {
  Text name;
  Text driver;
  Text driver_version;
  Text backend;
  AdapterKind kind;
  Abilities abilities;
  std::uint32_t widest_subgroup;
  /// The OR of the sides of the square f16 matrices that it multiplies into f32 sums.
  std::uint32_t matrix_sides;
};

/// One of the two is null. Rust reads these structs, and BufferRange, as driver.h lays them out.
struct Step {
  const DispatchCommand* dispatch;
  const CopyCommand* copy;
};

extern "C" {

void flashmoon_wgpu_release(void* object);

/// `add` owns the adapter.
void flashmoon_wgpu_list_adapters(Reporter, void* to,
                                  void (*add)(void* to, void* adapter, const AdapterFacts* facts));

/// Releasing the result waits for its work, for as long as that takes.
void* flashmoon_wgpu_open(Reporter, void* adapter, const Abilities* wanted);
void flashmoon_wgpu_destroy(Reporter, void* gpu);

void* flashmoon_wgpu_create_buffer(Reporter, void* gpu, int64_t bytes, bool is_readback);
void* flashmoon_wgpu_create_pipeline(Reporter, void* gpu, Text wgsl, bool is_trusted);
void* flashmoon_wgpu_create_bind_group(Reporter, void* gpu, void* pipeline,
                                       Slice<BufferRange> ranges);

void flashmoon_wgpu_write(Reporter, void* gpu, void* buffer, int64_t offset,
                          Slice<std::byte> bytes);

/// Returns the submission. `ticks` is null, or as for Driver::submit_timed.
void* flashmoon_wgpu_submit(Reporter, void* gpu, Slice<Step> steps, void* ticks);
float flashmoon_wgpu_nanoseconds_per_tick(Reporter, void* gpu);

void flashmoon_wgpu_wait(Reporter, void* gpu, void* submission, double seconds);

/// From a readback buffer whose submission has been waited for.
void flashmoon_wgpu_read(Reporter, void* gpu, const BufferRange* from, std::byte* to);
}

}  // namespace flashmoon::gpu::crate
