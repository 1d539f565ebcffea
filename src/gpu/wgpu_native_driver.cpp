// The driver on wgpu-native 27. That library aborts the process when a submit fails, so every call
// that can go wrong runs inside error scopes, and nothing invalid reaches the queue.
#include <atomic>
#include <cstring>

#include "core/message.h"
#include "gpu/wgpu_native.h"

namespace flashmoon::gpu {
namespace {

WGPUBuffer as_buffer(void* handle) { return static_cast<WGPUBuffer>(handle); }

class NativeDriver final : public Driver {
 public:
  NativeDriver(Owned<WGPUDeviceImpl> device, AdapterInfo info, std::unique_ptr<Faults> faults)
      : owns_device_(faults != nullptr),
        faults_(faults ? std::move(faults) : std::make_unique<Faults>()),
        device_(std::move(device)),
        queue_(own(wgpuDeviceGetQueue(device_.get()), wgpuQueueRelease)),
        info_(std::move(info)) {}

  AdapterInfo info() const override { return info_; }

  Limits limits() const override {
    WGPULimits raw{};
    wgpuDeviceGetLimits(device_.get(), &raw);
    return to_limits(raw, wgpuDeviceHasFeature(device_.get(), subgroup_feature()) != 0,
                     wgpuDeviceHasFeature(device_.get(), WGPUFeatureName_TimestampQuery) != 0);
  }

  Handle create_buffer(int64_t bytes, BufferUse use) override {
    WGPUBufferDescriptor descriptor{};
    descriptor.size = bytes;
    descriptor.usage =
        WGPUBufferUsage_CopyDst |
        (use == BufferUse::readback ? WGPUBufferUsage_MapRead
                                    : WGPUBufferUsage_CopySrc | WGPUBufferUsage_Storage |
                                          WGPUBufferUsage_Uniform | WGPUBufferUsage_QueryResolve);
    return checked(concat("allocating ", bytes, " bytes on the GPU"), [&] {
      return own(wgpuDeviceCreateBuffer(device_.get(), &descriptor), wgpuBufferRelease);
    });
  }

  Handle create_pipeline(std::string_view wgsl, std::string_view label, Trust /*trust*/) override {
    const std::string action = concat("compiling ", label);
    WGPUShaderSourceWGSL source{{nullptr, WGPUSType_ShaderSourceWGSL}, to_wgpu(wgsl)};
    const WGPUShaderModuleDescriptor module_descriptor{&source.chain, to_wgpu("")};
    const auto module = checked(action, [&] {
      return own(wgpuDeviceCreateShaderModule(device_.get(), &module_descriptor),
                 wgpuShaderModuleRelease);
    });
    WGPUComputePipelineDescriptor descriptor{};
    descriptor.compute.module = module.get();
    descriptor.compute.entryPoint = to_wgpu("main");
    return checked(action, [&] {
      return own(wgpuDeviceCreateComputePipeline(device_.get(), &descriptor),
                 wgpuComputePipelineRelease);
    });
  }

  Handle create_bind_group(void* pipeline, std::span<const BufferRange> ranges) override {
    std::vector<WGPUBindGroupEntry> entries(ranges.size());
    for (std::uint32_t index = 0; index < entries.size(); ++index) {
      entries[index].binding = index;
      entries[index].buffer = as_buffer(ranges[index].buffer);
      entries[index].offset = ranges[index].offset;
      entries[index].size = ranges[index].bytes;
    }
    const auto layout = checked("binding buffers", [&] {
      return own(
          wgpuComputePipelineGetBindGroupLayout(static_cast<WGPUComputePipeline>(pipeline), 0),
          wgpuBindGroupLayoutRelease);
    });
    const WGPUBindGroupDescriptor descriptor{
        nullptr, {}, layout.get(), entries.size(), entries.data()};
    return checked("binding buffers", [&] {
      return own(wgpuDeviceCreateBindGroup(device_.get(), &descriptor), wgpuBindGroupRelease);
    });
  }

  void write(void* buffer, int64_t offset, std::span<const std::byte> bytes) override {
    checked("writing to the GPU", [&] {
      wgpuQueueWriteBuffer(queue_.get(), as_buffer(buffer), offset, bytes.data(), bytes.size());
      return true;
    });
    writes_pending_ = true;
  }

  std::uint64_t submit(std::span<const Command> commands) override {
    return encode_and_submit([&](WGPUCommandEncoder encoder) { encode(encoder, commands); });
  }

  void submit_timed(std::span<const Command> commands, void* ticks) override {
    const WGPUQuerySetDescriptor descriptor{nullptr, {}, WGPUQueryType_Timestamp, 4096};
    const auto queries = checked("timing a pass", [&] {
      return own(wgpuDeviceCreateQuerySet(device_.get(), &descriptor), wgpuQuerySetRelease);
    });
    encode_and_submit([&](WGPUCommandEncoder encoder) {
      std::uint32_t count = 0;
      for (const Command& command : commands) {
        const WGPUComputePassTimestampWrites timestamps{queries.get(), count, count + 1};
        encode(encoder, {&command, 1}, &timestamps);
        if (std::holds_alternative<DispatchCommand>(command)) count += 2;
      }
      wgpuCommandEncoderResolveQuerySet(encoder, queries.get(), 0, count, as_buffer(ticks), 0);
    });
    wait_idle();
  }

  double nanoseconds_per_tick() const override { return wgpuQueueGetTimestampPeriod(queue_.get()); }

  void read(std::uint64_t submission, void* buffer, int64_t offset,
            std::span<std::byte> bytes) override {
    const auto size = static_cast<std::size_t>(round_up(offset + std::ssize(bytes), 4));
    std::atomic<WGPUMapAsyncStatus> status{};
    WGPUBufferMapCallbackInfo callback{};
    callback.mode = WGPUCallbackMode_AllowSpontaneous;
    callback.callback = [](WGPUMapAsyncStatus result, WGPUStringView, void* to, void*) {
      *static_cast<decltype(status)*>(to) = result;
    };
    callback.userdata1 = &status;
    checked("reading from the GPU", [&] {
      return wgpuBufferMapAsync(as_buffer(buffer), WGPUMapMode_Read, 0, size, callback);
    });
    while (status == WGPUMapAsyncStatus{}) wgpuDevicePoll(device_.get(), 1, &submission);
    if (status != WGPUMapAsyncStatus_Success) throw DeviceLost("the GPU was lost during a read");
    const void* mapped = wgpuBufferGetConstMappedRange(as_buffer(buffer), 0, size);
    std::memcpy(bytes.data(), static_cast<const std::byte*>(mapped) + offset, bytes.size());
    wgpuBufferUnmap(as_buffer(buffer));
  }

  void wait_idle() override {
    if (writes_pending_) submit({});
    wgpuDevicePoll(device_.get(), 1, nullptr);
    throw_faults();
  }

  void destroy() override {
    if (!owns_device_) return;
    wgpuDevicePoll(device_.get(), 1, nullptr);
    wgpuDeviceDestroy(device_.get());
  }

 private:
  /// Returns `call()`, or throws the validation or memory error that it raised.
  template <class Call>
  std::invoke_result_t<Call> checked(std::string_view action, const Call& call) {
    wgpuDevicePushErrorScope(device_.get(), WGPUErrorFilter_OutOfMemory);
    wgpuDevicePushErrorScope(device_.get(), WGPUErrorFilter_Validation);
    auto result = call();
    const std::optional<std::string> invalid = pop_error_scope();
    const std::optional<std::string> exhausted = pop_error_scope();
    throw_faults();
    if (exhausted) throw OutOfMemory(concat("out of GPU memory while ", action));
    if (invalid) fail("WebGPU error while ", action, ": ", *invalid);
    return result;
  }

  /// wgpu-native answers before it returns.
  std::optional<std::string> pop_error_scope() {
    std::optional<std::string> error;
    WGPUPopErrorScopeCallbackInfo callback{};
    callback.mode = WGPUCallbackMode_AllowSpontaneous;
    callback.callback = [](WGPUPopErrorScopeStatus, WGPUErrorType type, WGPUStringView message,
                           void* to, void*) {
      if (type != WGPUErrorType_NoError) *static_cast<decltype(error)*>(to) = to_string(message);
    };
    callback.userdata1 = &error;
    wgpuDevicePopErrorScope(device_.get(), callback);
    return error;
  }

  void throw_faults() {
    if (faults_->lost) throw DeviceLost(concat("the GPU device was lost: ", *faults_->lost));
    if (const auto error = std::exchange(faults_->uncaptured, {})) fail("WebGPU error: ", *error);
  }

  /// Neighbouring dispatches share one compute pass.
  static void encode(WGPUCommandEncoder encoder, std::span<const Command> commands,
                     const WGPUComputePassTimestampWrites* timestamps = nullptr) {
    for (auto command = commands.begin(); command != commands.end();) {
      if (const auto* copy = std::get_if<CopyCommand>(&*command)) {
        wgpuCommandEncoderCopyBufferToBuffer(encoder, as_buffer(copy->from.buffer),
                                             copy->from.offset, as_buffer(copy->to),
                                             copy->to_offset, copy->from.bytes);
        ++command;
        continue;
      }
      const WGPUComputePassDescriptor descriptor{nullptr, {}, timestamps};
      const auto pass = own(wgpuCommandEncoderBeginComputePass(encoder, &descriptor),
                            wgpuComputePassEncoderRelease);
      for (; command != commands.end() && command->index() == 0; ++command) {
        const auto& [pipeline, bind_group, grid] = std::get<0>(*command);
        wgpuComputePassEncoderSetPipeline(pass.get(), static_cast<WGPUComputePipeline>(pipeline));
        wgpuComputePassEncoderSetBindGroup(pass.get(), 0, static_cast<WGPUBindGroup>(bind_group), 0,
                                           nullptr);
        wgpuComputePassEncoderDispatchWorkgroups(pass.get(), grid.x, grid.y, grid.z);
      }
      wgpuComputePassEncoderEnd(pass.get());
    }
  }

  template <class Record>
  std::uint64_t encode_and_submit(const Record& record) {
    const auto commands = checked("recording a pass", [&] {
      const auto encoder =
          own(wgpuDeviceCreateCommandEncoder(device_.get(), nullptr), wgpuCommandEncoderRelease);
      record(encoder.get());
      return own(wgpuCommandEncoderFinish(encoder.get(), nullptr), wgpuCommandBufferRelease);
    });
    WGPUCommandBuffer raw = commands.get();
    writes_pending_ = false;
    return wgpuQueueSubmitForIndex(queue_.get(), 1, &raw);
  }

  bool owns_device_;
  bool writes_pending_ = false;
  std::unique_ptr<Faults> faults_;  // Before the device, whose callbacks write to it.
  Owned<WGPUDeviceImpl> device_;
  Owned<WGPUQueueImpl> queue_;
  AdapterInfo info_;
};

}  // namespace

std::unique_ptr<Driver> make_native_driver(Owned<WGPUDeviceImpl> device, AdapterInfo info,
                                           std::unique_ptr<Faults> faults) {
  return std::make_unique<NativeDriver>(std::move(device), std::move(info), std::move(faults));
}

}  // namespace flashmoon::gpu
