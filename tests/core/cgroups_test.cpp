#include "os/cgroups.h"

#include <nlohmann/json.hpp>

#include "support/support.h"

namespace flashmoon::test {
namespace {

// web/tests/cores.test.js reads the same layouts.
TEST(Cgroups, GiveTheTightestLimitsOfEachLayout) {
  const auto layouts = nlohmann::json::parse(std::ifstream("tests/core/cgroups.json"));
  ASSERT_FALSE(layouts.empty());
  for (const nlohmann::json& layout : layouts) {
    const TemporaryFolder root;
    for (const auto& [name, text] : layout["files"].items()) {
      std::filesystem::create_directories((root.path() / name).parent_path());
      root.write(name, text.get<std::string>());
    }
    const os::CgroupLimits limits = os::cgroup_limits(root.path());
    EXPECT_EQ(limits.cores, layout.value("cores", INT64_MAX)) << layout["name"];
    EXPECT_EQ(limits.memory_bytes, layout.value("memory", INT64_MAX)) << layout["name"];
  }
}

}  // namespace
}  // namespace flashmoon::test
