// For programs that use webgpu.h themselves.
#include "counter.h"
#include "flashmoon/webgpu.h"
#include "gpu/wgpu_native.h"

namespace flashmoon::test {
namespace {

using gpu::Buffer;
using gpu::Device;

/// A device opened as a WebGPU program would open it.
gpu::Owned<WGPUDeviceImpl> callers_device() {
  WGPUInstanceExtras extras{};
  extras.chain.sType = static_cast<WGPUSType>(WGPUSType_InstanceExtras);
  extras.backends = WGPUInstanceBackend_Primary;
  const WGPUInstanceDescriptor descriptor{&extras.chain, {}};
  static WGPUInstance instance = wgpuCreateInstance(&descriptor);
  WGPUAdapter adapter = nullptr;
  const auto keep = [](auto, auto object, WGPUStringView, void* to, void*) {
    *static_cast<decltype(object)*>(to) = object;
  };
  wgpuInstanceRequestAdapter(
      instance, nullptr,
      {nullptr, WGPUCallbackMode_AllowSpontaneous, keep, static_cast<void*>(&adapter), nullptr});
  WGPUDevice device = nullptr;
  wgpuAdapterRequestDevice(
      adapter, nullptr,
      {nullptr, WGPUCallbackMode_AllowSpontaneous, keep, static_cast<void*>(&device), nullptr});
  wgpuAdapterRelease(adapter);
  return gpu::own(device, wgpuDeviceRelease);
}

TEST(Adopting, WorksOnTheCallersDeviceAndBuffers) {
  REQUIRE_GPU();
  const auto raw = callers_device();
  const auto create = [&](WGPUBufferUsage usage) {
    const WGPUBufferDescriptor descriptor{nullptr, {}, usage, 4, 0};
    return gpu::own(wgpuDeviceCreateBuffer(raw.get(), &descriptor), wgpuBufferRelease);
  };
  const auto storage = create(WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc);
  const Device device = gpu::adopt(raw.get());
  const Buffer total = gpu::adopt(device, storage.get());
  EXPECT_EQ(gpu::native_handle(total), storage.get());
  device.submit(add_one_then_two(device, total));
  EXPECT_ERROR(device.write(total, bytes_of(1)), "COPY_DST");
  device.destroy();

  const Device again = gpu::adopt(raw.get());
  EXPECT_EQ(word_of(again, gpu::adopt(again, storage.get())), 3);
}

/// Opened before `main`, and never closed: a driver may be gone when static objects are destroyed.
const Device* const early_device = gpu::adapters().empty() ? nullptr : new Device(Device::open());

TEST(Adopting, ADeviceThatFlashmoonOpenedHasNativeHandlesToo) {
  REQUIRE_GPU();
  EXPECT_EQ(wgpuBufferGetSize(gpu::native_handle(early_device->alloc(12))), 12U);
}

}  // namespace
}  // namespace flashmoon::test
