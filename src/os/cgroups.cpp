#include "os/cgroups.h"

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

namespace flashmoon::os {
namespace {

using std::filesystem::path;

/// The folders of this process's groups and of their ancestors. A container may have its own group
/// mounted as the top one, and then the deeper folders do not exist.
std::vector<path> folders_of(const path& root, const std::string& controller) {
  std::vector<path> folders;
  std::ifstream groups(root / "proc/self/cgroup");
  // Each line is ID:CONTROLLERS:PATH. Version 2 names no controllers.
  for (std::string id, controllers, group; std::getline(groups, id, ':') &&
                                           std::getline(groups, controllers, ':') &&
                                           std::getline(groups, group);) {
    const bool named = (',' + controllers + ',').find(',' + controller + ',') != std::string::npos;
    if (!named && !controllers.empty()) continue;
    folders.push_back(root / "sys/fs/cgroup" / (named ? controller : ""));
    for (const path& step : path(group).relative_path()) folders.push_back(folders.back() / step);
  }
  return folders;
}

}  // namespace

CgroupLimits cgroup_limits(const path& root) {
  // Where there is no limit, version 2 has "max", and version 1 has -1 or a vast number.
  CgroupLimits limits;
  for (const path& folder : folders_of(root, "cpu")) {
    std::int64_t quota = 0;
    std::int64_t period = 0;
    if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
      std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
      std::ifstream(folder / "cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) {
      limits.cores = std::clamp<std::int64_t>(quota / period, 1, limits.cores);
    }
  }
  for (const path& folder : folders_of(root, "memory")) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      if (std::int64_t bytes = 0; std::ifstream(folder / name) >> bytes) {
        limits.memory_bytes = std::min(limits.memory_bytes, bytes);
      }
    }
  }
  return limits;
}

}  // namespace flashmoon::os
