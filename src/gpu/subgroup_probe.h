// WGSL does not say which threads of a workgroup share a subgroup, but the library's reductions
// need consecutive ones to.
#pragma once

#include "gpu/driver.h"

namespace flashmoon::gpu {

/// Asks a device that has subgroups, and waits for its answer.
bool subgroups_are_consecutive(Driver& driver);

}  // namespace flashmoon::gpu
