// The few WebGPU calls that the runtime stands on. The *_driver.cpp files bind them to the wgpu
// crate, to wgpu-native's webgpu.h, and to JavaScript.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "core/arithmetic.h"
#include "core/async.h"
#include "flashmoon/gpu.h"
#include "gpu/matrix_units.h"

namespace flashmoon::gpu {

/// How much of an adapter's limit the runtime can use.
inline int64_t usable_buffer_bytes(std::uint64_t offered) {
  return round_down(static_cast<int64_t>(std::min(offered, std::uint64_t{1} << 48)), 4);
}

/// Shaders index buffers with 32-bit element numbers, and an element may be one byte.
inline int64_t usable_binding_bytes(std::uint64_t offered) {
  return std::min(usable_buffer_bytes(offered), (int64_t{1} << 32) - 256);
}

/// Owns a reference to a WebGPU object.
using Handle = std::shared_ptr<void>;

enum class BufferUse : std::uint8_t { compute, readback };

/// A trusted shader may be compiled without checks of its indices, loops and divisions. So no value
/// in a buffer may be able to move one of its indices out of range.
enum class Trust : std::uint8_t { none, trusted };

struct BufferRange {
  void* buffer;
  int64_t offset;
  int64_t bytes;
};

struct DispatchCommand {
  void* pipeline;
  void* bind_group;
  Grid grid;
};

struct CopyCommand {
  BufferRange from;
  void* to;
  int64_t to_offset;
};

using Command = std::variant<DispatchCommand, CopyCommand>;

/// One device and its queue. Calls are never concurrent, and each throws what went wrong in it.
/// After a DeviceLost, nothing more may be asked of it.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual AdapterInfo info() const = 0;
  virtual Limits limits() const = 0;
  /// Present if `limits()` says so.
  virtual std::optional<MatrixUnits> matrix_units() const { return std::nullopt; }

  virtual Handle create_buffer(int64_t bytes, BufferUse use) = 0;
  virtual Handle create_pipeline(std::string_view wgsl, std::string_view label, Trust trust) = 0;
  virtual Handle create_bind_group(void* pipeline, std::span<const BufferRange> ranges) = 0;

  /// Takes effect before the next submit.
  virtual void write(void* buffer, int64_t offset, std::span<const std::byte> bytes) = 0;

  /// Returns a number that names this submission.
  virtual std::uint64_t submit(std::span<const Command> commands) = 0;

  /// Also writes each dispatch's start and end, as two u64 ticks, to `ticks`.
  virtual void submit_timed(std::span<const Command> commands, void* ticks) = 0;
  virtual double nanoseconds_per_tick() const = 0;

  /// Waits for a submission, and copies from a readback buffer that it filled.
  virtual void read(std::uint64_t submission, void* buffer, int64_t offset,
                    std::span<std::byte> bytes) = 0;

  virtual void wait_idle() = 0;
  virtual void destroy() = 0;

  virtual bool can_block() const { return true; }

  /// A driver that cannot block does its waiting in these, which come before `read` and
  /// `wait_idle`. It may throw an error late, from the wait that follows the work.
  virtual Async<> until_readable(void* /*buffer*/) { co_return; }
  virtual Async<> until_idle() { co_return; }

  /// How long a read takes on an idle GPU, where that is long enough to plan for.
  virtual double readback_seconds() const { return 0; }
};

/// A library through which this machine's adapters are reached.
struct Implementation {
  /// In the library's own order.
  std::vector<AdapterInfo> (*list_adapters)();
  /// Asks for no more than `options.limits`. `options.adapter` is not consulted.
  std::unique_ptr<Driver> (*open_driver)(int listed_index, const DeviceOptions& options);
};

/// The program's. It does not change once `main` has begun.
extern constinit Implementation implementation;

/// The lesser of each limit.
Limits operator&(const Limits& a, const Limits& b);

}  // namespace flashmoon::gpu
