// A small WebGPU compute runtime: devices, buffers, kernels and passes.
//
// Objects are shared handles: copies refer to the same thing, which lives while any handle or
// queued work needs it. A device may be used from several threads. A fault is thrown as an
// Error, an OutOfMemory or a DeviceLost.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "flashmoon/tensor.h"

namespace flashmoon::gpu {

namespace detail {
struct Access;
struct BufferState;
struct DeviceState;
struct DispatchState;
struct KernelState;
struct ReadbackState;
}  // namespace detail

/// In order of preference.
enum class AdapterKind : std::uint8_t { discrete, integrated, other, software };

std::string to_string(AdapterKind kind);

struct AdapterInfo {
  std::string name;
  std::string driver;
  std::string backend;  ///< "Vulkan", "Metal" or "D3D12".
  AdapterKind kind = AdapterKind::other;
};

/// This machine's adapters, best first. Empty in a build without WebGPU.
std::vector<AdapterInfo> adapters();

/// What a device offers. `Limits{}` is what WebGPU guarantees everywhere.
struct Limits {
  std::int64_t buffer_bytes = std::int64_t{256} << 20;
  std::int64_t binding_bytes = std::int64_t{128} << 20;
  std::int64_t workgroup_bytes = 16384;
  std::int64_t workgroup_threads = 256;
  bool subgroups = false;
  bool timestamps = false;
  /// Tensor cores or their like, for flashmoon's own kernels at `Precision::fast`. Needs subgroups.
  bool matrix_units = false;
};

struct DeviceOptions {
  /// An index into `adapters()`.
  int adapter = 0;
  /// Use no more than this. The default is all that the adapter has.
  std::optional<Limits> limits{};
  /// Work is cut into submits of about this size, since drivers reset a GPU that stays busy for
  /// two seconds. 0 chooses by the adapter's kind.
  double flops_per_submit = 0;
  /// Receives a line when the device opens, compiles a kernel, or faults.
  std::function<void(std::string_view)> log{};
  /// A device on which one submit takes longer than this counts as lost. 0 is a minute, or ten on a
  /// software adapter. wgpu-native cannot end a wait, and ignores it.
  double timeout_seconds = 0;
  /// Is told if the device's matrix units fail their check, and so are not used.
  std::function<void(std::string_view)> on_warning{};
};

class Buffer {
 public:
  Buffer() = default;
  std::int64_t size() const;
  bool operator==(const Buffer&) const = default;

 private:
  friend struct detail::Access;
  std::shared_ptr<const detail::BufferState> state_;
};

/// A byte in a buffer. A Buffer converts to its first byte, and `buffer + n` is byte n.
struct Address {
  Buffer buffer;
  std::int64_t offset = 0;

  Address() = default;
  Address(Buffer buffer, std::int64_t offset = 0) : buffer(std::move(buffer)), offset(offset) {}
};

inline Address operator+(const Address& address, std::int64_t bytes) {
  return {address.buffer, address.offset + bytes};
}

/// A tensor on the GPU. It keeps its buffer alive.
using TensorView = BasicView<Address>;

/// A compiled compute shader.
class Kernel {
 private:
  friend struct detail::Access;
  std::shared_ptr<const detail::KernelState> state_;
};

/// A range of a buffer, for a storage or uniform variable. The offset is a multiple of 256.
struct Binding {
  Address start;
  std::optional<std::int64_t> bytes;  ///< The default is the rest of the buffer.

  Binding(Buffer buffer) : start(std::move(buffer)) {}
  Binding(Address start, std::int64_t bytes) : start(std::move(start)), bytes(bytes) {}
};

/// Workgroups along each axis, at most 65,535.
struct Grid {
  std::uint32_t x = 1;
  std::uint32_t y = 1;
  std::uint32_t z = 1;
};

/// A kernel with its bindings and grid, ready to be recorded any number of times.
class Dispatch {
 private:
  friend struct detail::Access;
  std::shared_ptr<const detail::DispatchState> state_;
};

/// A list of steps that run in order, each seeing the results of those before it. It holds no GPU
/// object of its own, and can be submitted again and again.
class Pass {
 public:
  void dispatch(const Dispatch& dispatch);
  void dispatch(std::span<const Dispatch> dispatches);
  /// Between different buffers. Offsets and size are multiples of 4.
  void copy(const Address& to, const Address& from, std::int64_t bytes);
  /// Takes a copy of `bytes` now, and writes it at this point of the pass. For small data.
  void write(const Address& to, std::span<const std::byte> bytes);

 private:
  friend struct detail::Access;
  struct Copy {
    Address to;
    Address from;
    std::int64_t bytes;
  };
  struct Write {
    Address to;
    std::int64_t first_byte;
    std::int64_t bytes;
  };
  std::vector<std::variant<Dispatch, Copy, Write>> steps_;
  std::vector<std::byte> written_;
};

/// Bytes on their way to the host.
class Readback {
 public:
  /// Waits for the work submitted before the read, but not for any submitted since.
  std::span<const std::byte> wait();

 private:
  friend struct detail::Access;
  std::shared_ptr<detail::ReadbackState> state_;
};

struct Timing {
  std::string label;
  double milliseconds = 0;
};

/// Totals since the device opened, but for `live_bytes`.
struct Statistics {
  std::int64_t buffers = 0;
  std::int64_t bind_groups = 0;
  std::int64_t pipelines = 0;
  std::int64_t submits = 0;
  std::int64_t live_bytes = 0;  ///< In the buffers that this device made and that still exist.
};

class Device {
 public:
  /// Opens the best adapter, or the one named. A software adapter is the last resort.
  static Device open(const DeviceOptions& options = {});

  /// Follows a user's choice of "auto", "cpu", "gpu" or "gpu:N". Empty means the CPU.
  /// "auto" takes a hardware GPU if there is one, and never a software adapter.
  static std::optional<Device> select(std::string_view name, DeviceOptions options = {});

  const AdapterInfo& info() const;
  const Limits& limits() const;
  Statistics statistics() const;

  /// Zero-filled memory.
  Buffer alloc(std::int64_t bytes) const;
  TensorView alloc(DType dtype, const Shape& shape) const;

  /// Copies bytes as they are, through at most 32 MiB of staging memory. Tensors keep their dtype
  /// and arrive contiguous.
  Buffer upload(std::span<const std::byte> bytes) const;
  TensorView upload(const flashmoon::TensorView& tensor) const;

  /// Writes after all that has been submitted, and so before any pass that has not. The offset is a
  /// multiple of 4, and so is the size unless the write reaches the buffer's end.
  void write(const Address& to, std::span<const std::byte> bytes) const;

  /// Reads after all that has been submitted. `read` and `download` wait.
  void read(const Address& from, std::span<std::byte> bytes) const;
  Tensor download(const TensorView& tensor) const;
  Readback start_read(const Address& from, std::int64_t bytes) const;

  /// Compiles WGSL whose entry point is `main`, or finds the same text among the recent ones.
  /// Subgroup operations need `limits().subgroups` and no `enable` directive.
  Kernel compile(std::string_view wgsl, std::string_view label = "kernel") const;

  /// `bindings[i]` is the shader's `@group(0) @binding(i)`. `flops` is a rough cost.
  Dispatch bind(const Kernel& kernel, const std::vector<Binding>& bindings, Grid grid,
                double flops = 0) const;

  /// Queues the pass and returns at once.
  void submit(const Pass& pass) const;

  /// Runs the pass, and returns each dispatch's time on the GPU. Needs `limits().timestamps`.
  std::vector<Timing> profile(const Pass& pass) const;

  /// Waits for all that has been submitted.
  void sync() const;

  /// Gives the device up; from then on its calls throw, as after a device loss.
  void destroy() const;

 private:
  friend struct detail::Access;
  Device() = default;
  std::shared_ptr<detail::DeviceState> state_;
};

}  // namespace flashmoon::gpu
