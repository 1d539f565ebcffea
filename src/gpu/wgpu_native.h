// Small conveniences over wgpu-native's C API.
#pragma once

#include <webgpu.h>
#include <wgpu.h>

#include <memory>
#include <string>
#include <string_view>

#include "gpu/driver.h"

namespace flashmoon::gpu {

template <class Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

template <class Object>
Owned<Object> own(Object* object, void (*release)(Object*)) {
  return {object, release};
}

inline WGPUStringView to_wgpu(std::string_view text) { return {text.data(), text.size()}; }

inline std::string to_string(WGPUStringView text) {
  if (text.data == nullptr) return {};
  return text.length == WGPU_STRLEN ? std::string(text.data) : std::string(text.data, text.length);
}

/// The subgroup feature, which wgpu-native 27 has only under its own name.
inline WGPUFeatureName subgroup_feature() {
  return static_cast<WGPUFeatureName>(WGPUNativeFeature_Subgroup);
}

/// What a device's callbacks have reported.
struct Faults {
  std::optional<std::string> lost;
  std::optional<std::string> uncaptured;
};

/// `faults` is null for a device that belongs to the caller, whose callbacks are not ours.
std::unique_ptr<Driver> make_native_driver(Owned<WGPUDeviceImpl> device, AdapterInfo info,
                                           std::unique_ptr<Faults> faults);

Limits to_limits(const WGPULimits& limits, bool subgroups, bool timestamps);

}  // namespace flashmoon::gpu
