// What the runtime's public handles point to.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "core/message.h"
#include "gpu/driver.h"

namespace flashmoon::gpu::detail {

/// Outlives its device, so that handles can be dropped in any order. Its address names the device.
struct Ledger {
  std::atomic<int64_t> live_bytes = 0;
};

struct BufferState {
  std::shared_ptr<Ledger> ledger;
  Handle handle;
  int64_t size = 0;
  /// WebGPU works in whole words, so our own buffers are padded to this.
  int64_t padded_size = 0;
};

struct KernelState {
  std::shared_ptr<Ledger> ledger;
  Handle pipeline;
  std::string label;
};

struct DispatchState {
  std::shared_ptr<const KernelState> kernel;
  std::vector<Buffer> buffers;
  Handle bind_group;
  Grid grid;
  double flops = 0;
};

/// More than any model uses. A program whose shapes keep changing would otherwise hoard pipelines.
inline constexpr std::size_t kMaxCachedKernels = 256;

struct CachedKernel {
  std::shared_ptr<const KernelState> kernel;
  std::uint64_t last_use = 0;
};

struct DeviceState {
  std::unique_ptr<Driver> driver;
  AdapterInfo info;
  Limits limits;
  double flops_per_submit = 0;
  std::function<void(std::string_view)> log;
  std::function<void(std::string_view)> warn;
  std::shared_ptr<Ledger> ledger = std::make_shared<Ledger>();

  /// Guards the driver and all below. Recursive, so that a log callback may use the device.
  std::recursive_mutex mutex;
  std::optional<std::string> lost;
  Statistics statistics;
  /// Until a kernel fails its check on them. Each MatrixKernel has a flag for having passed.
  std::optional<MatrixUnits> matrix_units;
  std::array<bool, 3> passed_kernels{};
  std::map<std::string, CachedKernel, std::less<>> kernels;
  std::uint64_t kernel_uses = 0;
  /// Carries the bytes of Pass::write.
  Buffer pass_bytes;
  /// Readback buffers that are not in use, by size.
  std::multimap<int64_t, Buffer> idle_readbacks;
  /// Bytes written since the queue was last known to be idle.
  int64_t staged_bytes = 0;

  /// Runs `function(driver)` under the lock. After a loss it throws without touching the driver.
  template <class Function>
  auto with_driver(const Function& function) {
    const std::scoped_lock lock(mutex);
    if (lost) throw DeviceLost(*lost);
    try {
      return function(*driver);
    } catch (const DeviceLost& loss) {
      lost = loss.what();
      log(*lost);
      throw;
    }
  }

  Buffer create_buffer(int64_t bytes, BufferUse use);

  /// The kernel cached under `key`; the shader's text is only made if there is none.
  Kernel kernel_for(std::string_view key, std::string_view label, Trust trust,
                    const std::function<std::string()>& make_wgsl);

  /// Throws unless these bytes lie in a buffer of this device.
  BufferRange range_of(std::string_view action, const Address& start, int64_t bytes) const;
};

struct Access {
  static auto& state(auto& handle) { return handle.state_; }
  static const auto& steps(const Pass& pass) { return pass.steps_; }
  static std::span<const std::byte> written(const Pass& pass) { return pass.written_; }
  using Copy = Pass::Copy;
  using Write = Pass::Write;

  template <class Public, class State>
  static Public wrap(std::shared_ptr<State> state) {
    Public handle;
    handle.state_ = std::move(state);
    return handle;
  }
};

/// `options.adapter` is not consulted.
Device make_device(std::unique_ptr<Driver> driver, const DeviceOptions& options);

}  // namespace flashmoon::gpu::detail
