// The limits that Linux's control groups put on this process, as a container's are.
#pragma once

#include <cstdint>
#include <filesystem>

namespace flashmoon::os {

/// The tightest of its own group's and those above it, in versions 1 and 2. INT64_MAX is no limit.
struct CgroupLimits {
  /// The CPU quota, rounded down but to at least 1: one thread more would have them all paused.
  std::int64_t cores = INT64_MAX;
  std::int64_t memory_bytes = INT64_MAX;
};

/// `root` holds `proc` and `sys`.
CgroupLimits cgroup_limits(const std::filesystem::path& root = "/");

}  // namespace flashmoon::os
