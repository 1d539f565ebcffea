// A GPU that is lost or hangs, below WebGPU: faulty_vulkan.cpp must be preloaded.
#include <dlfcn.h>

#include "counter.h"
#include "faulty_vulkan.h"

namespace flashmoon::test {
namespace {

class FailingGpu : public testing::TestWithParam<GpuFault> {
 protected:
  void SetUp() override {
    REQUIRE_GPU();
    ASSERT_NE(fail_gpu_, nullptr) << "run this through ctest, or preload faulty_vulkan";
  }

  /// Plans the fault anew, and says whether the last one struck.
  bool fail_at(long count) { return fail_gpu_(GetParam(), count); }

  static gpu::Device open() { return gpu::Device::open({.timeout_seconds = 200}); }

 private:
  decltype(&fail_gpu) fail_gpu_ =
      reinterpret_cast<decltype(&fail_gpu)>(dlsym(RTLD_DEFAULT, "fail_gpu"));
};

TEST_P(FailingGpu, IsAnErrorAtAnyStepAndANewDeviceWorks) {
  long step = 0;
  bool struck = true;
  while (struck) {
    SCOPED_TRACE(++step);
    const gpu::Device device = open();
    const gpu::Buffer total = device.alloc(4);
    const gpu::Pass pass = add_one_then_two(device, total);
    fail_at(step);
    std::string loss;
    try {
      device.submit(pass);
      EXPECT_EQ(word_of(device, total), 3);
      device.write(total, bytes_of(10));
      device.sync();
    } catch (const DeviceLost& error) {
      loss = error.what();
      EXPECT_THROW(device.alloc(4), DeviceLost);
    }
    struck = fail_at(0);
    EXPECT_EQ(loss.find("was lost") != std::string::npos, struck) << loss;
    EXPECT_EQ(loss.ends_with("within 200 s"), struck && GetParam() == GpuFault::hang) << loss;
  }
  EXPECT_GT(step, 3);
}

TEST_P(FailingGpu, CanBeDroppedOrDestroyedWithWorkInItsQueue) {
  for (const bool destroys : {false, true}) {
    {
      const gpu::Device device = open();
      const gpu::Pass pass = add_one_then_two(device, device.alloc(4));
      fail_at(1);
      error_of([&] { device.submit(pass); });
      if (destroys) device.destroy();
    }
    EXPECT_TRUE(fail_at(0));
  }
}

INSTANTIATE_TEST_SUITE_P(When, FailingGpu,
                         testing::Values(GpuFault::lost_in_submit, GpuFault::lost_in_wait,
                                         GpuFault::hang));

}  // namespace
}  // namespace flashmoon::test
