// The implementation of a build without native WebGPU: a machine with no adapters.
#include "core/message.h"
#include "gpu/driver.h"

namespace flashmoon::gpu {

constinit Implementation implementation{
    .list_adapters = [] { return std::vector<AdapterInfo>(); },
    .open_driver = [](int, const DeviceOptions&) -> std::unique_ptr<Driver> {
      fail("flashmoon was built without WebGPU");
    }};

}  // namespace flashmoon::gpu
