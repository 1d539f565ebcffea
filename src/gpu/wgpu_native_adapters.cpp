// Finds wgpu-native's adapters and opens devices on them, or adopts the caller's.
#include <algorithm>

#include "flashmoon/webgpu.h"
#include "gpu/state.h"
#include "gpu/wgpu_native.h"

namespace flashmoon::gpu {
namespace {

using detail::Access;

/// One instance serves the process: making one loads every driver, which is slow.
WGPUInstance instance() {
  static WGPUInstance shared = [] {
    WGPUInstanceExtras extras{};
    extras.chain.sType = static_cast<WGPUSType>(WGPUSType_InstanceExtras);
    extras.backends =
        WGPUInstanceBackend_Vulkan | WGPUInstanceBackend_Metal | WGPUInstanceBackend_DX12;
    // Any flag but the default turns off the debug layers' labels and checks.
    extras.flags = WGPUInstanceFlag_DiscardHalLabels;
    WGPUInstanceDescriptor descriptor{};
    descriptor.nextInChain = &extras.chain;
    return wgpuCreateInstance(&descriptor);
  }();
  return shared;
}

std::vector<Owned<WGPUAdapterImpl>> enumerate() {
  std::vector<WGPUAdapter> found(wgpuInstanceEnumerateAdapters(instance(), nullptr, nullptr));
  if (!found.empty()) wgpuInstanceEnumerateAdapters(instance(), nullptr, found.data());
  std::vector<Owned<WGPUAdapterImpl>> owned;
  owned.reserve(found.size());
  for (WGPUAdapter adapter : found) owned.push_back(own(adapter, wgpuAdapterRelease));
  return owned;
}

AdapterKind kind_of(WGPUAdapterType type) {
  switch (type) {
    case WGPUAdapterType_DiscreteGPU: return AdapterKind::discrete;
    case WGPUAdapterType_IntegratedGPU: return AdapterKind::integrated;
    case WGPUAdapterType_CPU: return AdapterKind::software;
    default: return AdapterKind::other;
  }
}

AdapterInfo describe(WGPUAdapter adapter) {
  WGPUAdapterInfo raw{};
  wgpuAdapterGetInfo(adapter, &raw);
  const AdapterInfo info{.name = to_string(raw.device),
                         .driver = concat(to_string(raw.vendor), " ", to_string(raw.description)),
                         .backend = raw.backendType == WGPUBackendType_Metal   ? "Metal"
                                    : raw.backendType == WGPUBackendType_D3D12 ? "D3D12"
                                                                               : "Vulkan",
                         .kind = kind_of(raw.adapterType)};
  wgpuAdapterInfoFreeMembers(raw);
  return info;
}

/// The adapter's limits, lowered to `wanted`, so that WebGPU itself enforces them.
WGPULimits lowered(WGPULimits limits, const Limits& wanted) {
  const auto threads = static_cast<std::uint32_t>(wanted.workgroup_threads);
  limits.maxBufferSize = wanted.buffer_bytes;
  limits.maxStorageBufferBindingSize = wanted.binding_bytes;
  limits.maxComputeWorkgroupStorageSize = static_cast<std::uint32_t>(wanted.workgroup_bytes);
  limits.maxComputeInvocationsPerWorkgroup = threads;
  limits.maxComputeWorkgroupSizeX = std::min(limits.maxComputeWorkgroupSizeX, threads);
  return limits;
}

void on_lost(const WGPUDevice* /*device*/, WGPUDeviceLostReason /*reason*/, WGPUStringView message,
             void* faults, void* /*unused*/) {
  static_cast<Faults*>(faults)->lost = to_string(message);
}

void on_uncaptured(const WGPUDevice* /*device*/, WGPUErrorType /*type*/, WGPUStringView message,
                   void* faults, void* /*unused*/) {
  static_cast<Faults*>(faults)->uncaptured = to_string(message);
}

Owned<WGPUDeviceImpl> request_device(WGPUAdapter adapter, const WGPUDeviceDescriptor& descriptor) {
  struct Answer {
    WGPUDevice device = nullptr;
    std::string message;
  } answer;
  // wgpu-native answers before it returns.
  WGPURequestDeviceCallbackInfo callback{};
  callback.mode = WGPUCallbackMode_AllowSpontaneous;
  callback.callback = [](WGPURequestDeviceStatus, WGPUDevice device, WGPUStringView message,
                         void* to,
                         void*) { *static_cast<Answer*>(to) = {device, to_string(message)}; };
  callback.userdata1 = &answer;
  wgpuAdapterRequestDevice(adapter, &descriptor, callback);
  if (answer.device == nullptr) fail("cannot open ", describe(adapter).name, ": ", answer.message);
  return own(answer.device, wgpuDeviceRelease);
}

std::vector<AdapterInfo> list_adapters() {
  std::vector<AdapterInfo> infos;
  for (const auto& adapter : enumerate()) infos.push_back(describe(adapter.get()));
  return infos;
}

std::unique_ptr<Driver> open_driver(int listed_index, const DeviceOptions& options) {
  const auto found = enumerate();
  require(listed_index < std::ssize(found), "the GPU disappeared while it was being opened");
  WGPUAdapter adapter = found[listed_index].get();

  WGPULimits raw{};
  wgpuAdapterGetLimits(adapter, &raw);
  const Limits offered =
      to_limits(raw, wgpuAdapterHasFeature(adapter, subgroup_feature()) != 0,
                wgpuAdapterHasFeature(adapter, WGPUFeatureName_TimestampQuery) != 0);
  const Limits wanted = offered & options.limits.value_or(offered);
  raw = lowered(raw, wanted);
  std::vector<WGPUFeatureName> features;
  if (wanted.subgroups) features.push_back(subgroup_feature());
  if (wanted.timestamps) features.push_back(WGPUFeatureName_TimestampQuery);

  auto faults = std::make_unique<Faults>();
  WGPUDeviceDescriptor descriptor{};
  descriptor.requiredFeatureCount = features.size();
  descriptor.requiredFeatures = features.data();
  descriptor.requiredLimits = &raw;
  descriptor.deviceLostCallbackInfo = {nullptr, WGPUCallbackMode_AllowSpontaneous, on_lost,
                                       faults.get(), nullptr};
  descriptor.uncapturedErrorCallbackInfo = {nullptr, on_uncaptured, faults.get(), nullptr};
  return make_native_driver(request_device(adapter, descriptor), describe(adapter),
                            std::move(faults));
}

}  // namespace

#ifdef FLASHMOON_RUST
/// This file is linked only into programs that call webgpu.h's functions. There every buffer must
/// have a native handle, also on a device that a static initialiser opens.
[[gnu::constructor(101)]] static void prefer_wgpu_native() {
  implementation = {list_adapters, open_driver};
}
#else
constinit Implementation implementation{list_adapters, open_driver};
#endif

Limits to_limits(const WGPULimits& limits, bool subgroups, bool timestamps) {
  return {.buffer_bytes = usable_buffer_bytes(limits.maxBufferSize),
          .binding_bytes = usable_binding_bytes(limits.maxStorageBufferBindingSize),
          .workgroup_bytes = limits.maxComputeWorkgroupStorageSize,
          .workgroup_threads =
              std::min(limits.maxComputeInvocationsPerWorkgroup, limits.maxComputeWorkgroupSizeX),
          .subgroups = subgroups,
          .timestamps = timestamps};
}

Device adopt(WGPUDevice device, const DeviceOptions& options) {
  require(device != nullptr, "adopt: the WGPUDevice is null");
  wgpuDeviceAddRef(device);
  // wgpu-native 27 cannot name a device's adapter.
  const AdapterInfo info{"the caller's device", "", "", AdapterKind::other};
  return detail::make_device(make_native_driver(own(device, wgpuDeviceRelease), info, nullptr),
                             options);
}

Buffer adopt(const Device& device, WGPUBuffer buffer) {
  require(buffer != nullptr, "adopt: the WGPUBuffer is null");
  wgpuBufferAddRef(buffer);
  const auto size = static_cast<int64_t>(wgpuBufferGetSize(buffer));
  return Access::wrap<Buffer>(std::make_shared<const detail::BufferState>(detail::BufferState{
      Access::state(device)->ledger, own(buffer, wgpuBufferRelease), size, size}));
}

WGPUBuffer native_handle(const Buffer& buffer) {
  const auto& state = Access::state(buffer);
  return state ? static_cast<WGPUBuffer>(state->handle.get()) : nullptr;
}

}  // namespace flashmoon::gpu
