// Preloaded into the command, this destroys its device behind its back, as a driver's reset does.
// LOSE_GPU_AT is the number of the command encoder at which that happens.
// Every adapter claims to be hardware, so that `auto` takes it.
#include <dlfcn.h>
#include <webgpu.h>

#include <cstdlib>

extern "C" WGPUCommandEncoder wgpuDeviceCreateCommandEncoder(
    WGPUDevice device, const WGPUCommandEncoderDescriptor* descriptor) {
  static long remaining = std::strtol(std::getenv("LOSE_GPU_AT"), nullptr, 10);
  if (--remaining == 0) wgpuDeviceDestroy(device);
  const auto real = reinterpret_cast<WGPUProcDeviceCreateCommandEncoder>(
      dlsym(RTLD_NEXT, "wgpuDeviceCreateCommandEncoder"));
  return real(device, descriptor);
}

extern "C" WGPUStatus wgpuAdapterGetInfo(WGPUAdapter adapter, WGPUAdapterInfo* info) {
  const auto real =
      reinterpret_cast<WGPUProcAdapterGetInfo>(dlsym(RTLD_NEXT, "wgpuAdapterGetInfo"));
  const WGPUStatus status = real(adapter, info);
  info->adapterType = WGPUAdapterType_IntegratedGPU;
  return status;
}
