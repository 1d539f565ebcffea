#include "faulty_vulkan.h"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <utility>

namespace {

// As much of Vulkan's ABI as is needed here.
using Handle = void*;
using Function = void (*)();
struct Properties {
  uint32_t api_version, driver_version, vendor, device, type;
};
constexpr int kDeviceLost = -4;
constexpr uint32_t kIntegratedGpu = 1;

const char* const lose_at = std::getenv("LOSE_GPU_AT");
GpuFault planned = GpuFault::lost_in_submit;
long countdown = lose_at ? std::strtol(lose_at, nullptr, 10) : 0;
bool has_struck = false;

/// The device that was opened last, and the one that has failed.
Handle newest = nullptr;
Handle failed = nullptr;
GpuFault failure{};

/// The loader's function behind each of ours.
template <auto kOurs>
decltype(kOurs) real = nullptr;

int (*real_device_wait_idle)(Handle) = nullptr;

/// Whether the newest device has failed, this call included. The work that it has is finished
/// first, since the real GPU would otherwise go on using memory that is freed.
bool has_failed(bool counts = false) {
  if (!counts || countdown <= 0) return failed == newest;
  if (--countdown == 0) {
    real_device_wait_idle(newest);
    failed = newest;
    failure = planned;
    has_struck = true;
  }
  return failed == newest;
}

bool is_lost(bool counts = false) { return has_failed(counts) && failure != GpuFault::hang; }

[[noreturn]] void never_return(const char* function) {
  std::fprintf(stderr, "%s would never return\n", function);
  std::abort();
}

int submit(Handle queue, uint32_t count, const void* submits, Handle fence) {
  if (is_lost(planned != GpuFault::lost_in_wait)) return kDeviceLost;
  return has_failed() ? 0 : real<submit>(queue, count, submits, fence);
}

int wait(Handle device, const void* semaphores, uint64_t nanoseconds) {
  if (is_lost(planned == GpuFault::lost_in_wait)) return kDeviceLost;
  if (!has_failed()) return real<wait>(device, semaphores, nanoseconds);
  if (nanoseconds == UINT64_MAX) never_return("vkWaitSemaphores");
  return real<wait>(device, semaphores, 0);
}

int wait_idle(Handle queue) {
  if (is_lost()) return kDeviceLost;
  if (has_failed()) never_return("vkQueueWaitIdle");
  return real<wait_idle>(queue);
}

int open_device(Handle adapter, const void* description, const void* allocator, Handle* device) {
  const int result = real<open_device>(adapter, description, allocator, device);
  newest = *device;
  failed = nullptr;
  return result;
}

void describe(Handle adapter, Properties* properties) {
  real<describe>(adapter, properties);
  if (lose_at) properties->type = kIntegratedGpu;
}

int list_no_matrices(Handle /*adapter*/, uint32_t* count, void* /*shapes*/) {
  *count = 0;
  return 0;
}

template <auto kOurs>
Function in_place_of(Function theirs) {
  real<kOurs> = reinterpret_cast<decltype(kOurs)>(theirs);
  return reinterpret_cast<Function>(kOurs);
}

Function device_function(Handle device, const char* name) {
  const Function theirs = real<device_function>(device, name);
  const std::string_view wanted = theirs ? name : "";
  if (wanted == "vkDeviceWaitIdle") {
    real_device_wait_idle = reinterpret_cast<int (*)(Handle)>(theirs);
  }
  if (wanted == "vkQueueSubmit") return in_place_of<submit>(theirs);
  if (wanted.starts_with("vkWaitSemaphores")) return in_place_of<wait>(theirs);
  return wanted == "vkQueueWaitIdle" ? in_place_of<wait_idle>(theirs) : theirs;
}

}  // namespace

bool fail_gpu(GpuFault fault, long count) {
  planned = fault;
  countdown = count;
  return std::exchange(has_struck, false);
}

extern "C" Function vkGetInstanceProcAddr(Handle instance, const char* name) {  // NOLINT
  static const auto find = reinterpret_cast<decltype(&vkGetInstanceProcAddr)>(
      dlsym(dlopen(REAL_LOADER, RTLD_NOW), "vkGetInstanceProcAddr"));
  const Function theirs = find(instance, name);
  const std::string_view wanted = theirs ? name : "";
  if (wanted == "vkGetDeviceProcAddr") return in_place_of<device_function>(theirs);
  if (lose_at && wanted.ends_with("CooperativeMatrixPropertiesKHR")) {
    return in_place_of<list_no_matrices>(theirs);
  }
  if (wanted == "vkCreateDevice") return in_place_of<open_device>(theirs);
  return wanted == "vkGetPhysicalDeviceProperties" ? in_place_of<describe>(theirs) : theirs;
}
