#include "fixture.h"

namespace flashmoon::test {
namespace {

std::vector<int64_t> targets() {
  std::vector<int64_t> all = hwy::SupportedAndGeneratedTargets();
  all.insert(all.end(), {kGpu, kGpuWithDefaultLimits});
  return all;
}

INSTANTIATE_TEST_SUITE_P(On, Ops, testing::ValuesIn(targets()), [](const auto& info) {
  return info.param > 0       ? hwy::TargetName(info.param)
         : info.param == kGpu ? "gpu"
                              : "gpu_default_limits";
});

}  // namespace
}  // namespace flashmoon::test
