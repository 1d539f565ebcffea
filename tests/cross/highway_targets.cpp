// Stands in for Highway's library, whose one job is to ask the CPU what it supports. The emulators
// support every NEON target, and whatever x86 targets their host does.
#include <hwy/targets.h>

namespace hwy {
namespace {

int64_t forced_targets = 0;

}  // namespace

int64_t SupportedTargets() {
  if (forced_targets != 0) return forced_targets;
#if HWY_ARCH_X86
  return HWY_SSE2 | (__builtin_cpu_supports("avx2") ? HWY_SSE4 | HWY_AVX2 : 0) |
         (__builtin_cpu_supports("avx512vl") ? HWY_AVX3 : 0);
#else
  return HWY_NEON_WITHOUT_AES | HWY_NEON;
#endif
}

void SetSupportedTargetsForTest(int64_t targets) {
  forced_targets = targets;
  GetChosenTarget().DeInit();
}

ChosenTarget& GetChosenTarget() {
  static ChosenTarget chosen;
  return chosen;
}

}  // namespace hwy
