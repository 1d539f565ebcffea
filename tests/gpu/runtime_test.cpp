#include <thread>

#include "counter.h"
#include "gpu/state.h"
#include "gpu/subgroup_probe.h"
#include "gpu/unroll.h"

namespace flashmoon::test {
namespace {

using gpu::Buffer;
using gpu::Device;
using gpu::Pass;
using testing::ElementsAre;

class Runtime : public testing::Test {
 protected:
  void SetUp() override { REQUIRE_GPU(); }
};

TEST_F(Runtime, SelectsByName) {
  const gpu::AdapterInfo best = gpu::adapters()[0];
  EXPECT_FALSE(Device::select("cpu"));
  EXPECT_EQ(Device::select("auto").has_value(), best.kind != gpu::AdapterKind::software);
  EXPECT_EQ(Device::select("gpu")->info().name, best.name);
  EXPECT_EQ(Device::select("gpu:0")->info().name, best.name);
  EXPECT_ERROR(Device::select("gpu:99"), "there is no gpu:99");
  for (const char* name : {"", "cuda", "gpu:", "gpu:0x"}) {
    EXPECT_ERROR(Device::select(name), "unknown device");
  }
}

TEST_F(Runtime, ALongPassStartsWithSmallSubmits) {
  const Device device = Device::open({.flops_per_submit = 160});
  const Buffer total = device.alloc(4);
  const gpu::Dispatch add =
      device.bind(device.compile(kAdd, "add"), {total, device.upload(bytes_of(1))}, {}, 1);
  const auto submits_for = [&](int dispatches) {
    Pass pass;
    for (int i = 0; i < dispatches; ++i) pass.dispatch(add);
    const int64_t before = device.statistics().submits;
    device.submit(pass);
    return device.statistics().submits - before;
  };
  EXPECT_EQ(submits_for(100), 1);
  EXPECT_EQ(submits_for(10 + 20 + 40 + 80 + 160 + 160), 6);
  EXPECT_EQ(word_of(device, total), 570);
}

TEST_F(Runtime, WritesInAPassKeepTheirPlace) {
  const Device device = Device::open();
  const Buffer total = device.alloc(4);
  const Pass pass = add_one_then_two(device, total);
  device.submit(pass);
  EXPECT_EQ(device.statistics().submits, 1);
  gpu::Readback after_one = device.start_read(total, 4);
  device.submit(pass);
  EXPECT_EQ(word_of(device, total), 6);
  EXPECT_TRUE(std::ranges::equal(after_one.wait(), bytes_of(3)));
}

TEST_F(Runtime, TakesThousandsOfSubmitsWithoutAWait) {
  const Device device = Device::open({.timeout_seconds = kInfinity});
  const Buffer total = device.alloc(4);
  const Pass pass = add_one_then_two(device, total);
  device.submit(pass);
  gpu::Readback early = device.start_read(total, 4);
  for (int count = 1; count < 4200; ++count) device.submit(pass);
  EXPECT_EQ(word_of(device, total), 3 * 4200);
  EXPECT_TRUE(std::ranges::equal(early.wait(), bytes_of(3)));
}

TEST_F(Runtime, MovesBytesUnchanged) {
  const Device device = Device::open();
  // Larger than the staging memory, and not a whole number of words.
  const Tensor large = random_tensor(DType::bf16, {20'000'001}, 1);
  const gpu::TensorView resident = device.upload(large);
  EXPECT_TRUE(std::ranges::equal(device.download(resident).bytes(), large.bytes()));
  EXPECT_EQ(max_error(device.download(resident.slice(0, 3, 6)), large.view().slice(0, 3, 6)), 0);

  const gpu::TensorView square =
      device.upload(tensor_of({2, 2}, {1, 2, 3, 4}).view().transpose(0, 1));
  const gpu::TensorView copied = device.alloc(DType::f32, {4});
  device.write(square.data + 4, bytes_of(9.0F));
  Pass pass;
  pass.copy(copied.data + 8, square.data, 8);
  device.submit(pass);
  EXPECT_THAT(values_of(device.download(square.transpose(0, 1))), ElementsAre(1, 2, 9, 4));
  EXPECT_THAT(values_of(device.download(copied)), ElementsAre(0, 0, 1, 9));
}

TEST_F(Runtime, CachesPipelinesLogsAndCountsMemory) {
  std::vector<std::string> lines;
  const Device device = Device::open({.log = [&](auto line) { lines.emplace_back(line); }});
  device.compile(kAdd, "add");
  device.compile(kAdd, "add");
  EXPECT_EQ(device.statistics().pipelines, 1);
  EXPECT_THAT(lines, ElementsAre(testing::StartsWith("opened"), "compiling add"));
  const int64_t before = device.statistics().live_bytes;
  {
    const Buffer buffer = device.alloc(1000);
    EXPECT_EQ(device.statistics().live_bytes, before + 1000);
  }
  EXPECT_EQ(device.statistics().live_bytes, before);
}

TEST_F(Runtime, ForgetsThePipelinesThatWereUsedLongestAgo) {
  const Device device = Device::open();
  const Buffer total = device.alloc(4);
  const Pass pass = add_one_then_two(device, total);
  const auto compile_variant = [&](std::size_t number) {
    device.compile(concat("@compute @workgroup_size(1) fn main() {} // ", number));
  };
  for (std::size_t number = 1; number < 2 * gpu::detail::kMaxCachedKernels; ++number) {
    compile_variant(0);
    compile_variant(number);
  }
  EXPECT_EQ(gpu::detail::Access::state(device)->kernels.size(), gpu::detail::kMaxCachedKernels);
  EXPECT_EQ(device.statistics().pipelines, 1 + 2 * gpu::detail::kMaxCachedKernels);
  device.submit(pass);
  EXPECT_EQ(word_of(device, total), 3);
}

TEST_F(Runtime, MistakesAreErrorsAndTheDeviceGoesOn) {
  const Device device = Device::open({.limits = gpu::Limits{}});
  const Buffer total = device.alloc(4);
  const Buffer large = device.alloc(512);
  const gpu::Kernel add = device.compile(kAdd, "add");
  EXPECT_ERROR(device.compile("fn main() { let x = missing; }", "mine"), "compiling mine");
  EXPECT_ERROR(device.compile("fn other() {}"), "entry point");
  EXPECT_ERROR(device.alloc(int64_t{1} << 40), "1099511627776 bytes");
  EXPECT_ERROR(device.alloc(-1), "-1 bytes");
  EXPECT_ERROR(device.write(large + 510, bytes_of(1)), "4 bytes at offset 510");
  EXPECT_ERROR(device.write(large + 2, bytes_of(1)), "multiples of 4");
  EXPECT_ERROR(device.start_read(total, 8), "do not fit");
  EXPECT_ERROR(device.bind(add, {total}, {}), "binding buffers");
  EXPECT_ERROR(device.bind(add, {total, {large + 4, 4}}, {}), "multiple of 256");
  EXPECT_ERROR(device.bind(add, {total, large}, {65536}), "exceeds 65535");
  EXPECT_ERROR(device.bind(add, {total, Device::open().alloc(4)}, {}), "does not belong");
  EXPECT_ERROR(device.bind(add, {total, Buffer()}, {}), "binding 1");
  EXPECT_ERROR(device.profile({}), "without timestamp queries");
  EXPECT_ERROR(Device::open({.timeout_seconds = -1}), "timeout_seconds is -1");
  Pass aliased;
  aliased.dispatch(device.bind(add, {{large, 4}, {large + 256, 4}}, {}));
  EXPECT_ERROR(device.submit(aliased), "conflicting usages");

  device.submit(add_one_then_two(device, total));
  EXPECT_EQ(word_of(device, total), 3);
}

TEST_F(Runtime, ADestroyedDeviceThrowsAndANewOneWorks) {
  const Device device = Device::open();
  const Buffer total = device.alloc(4);
  const Pass pass = add_one_then_two(device, total);
  device.submit(pass);
  gpu::Readback pending = device.start_read(total, 4);
  device.destroy();
  EXPECT_ERROR(pending.wait(), "destroyed");
  EXPECT_ERROR(device.submit(pass), "destroyed");
  EXPECT_ERROR(device.sync(), "destroyed");
  EXPECT_ERROR(device.alloc(4), "destroyed");

  const Device fresh = Device::open();
  const Buffer fresh_total = fresh.alloc(4);
  fresh.submit(add_one_then_two(fresh, fresh_total));
  EXPECT_EQ(word_of(fresh, fresh_total), 3);
}

TEST_F(Runtime, KeepsSubgroupsThatPassTheProbe) {
  const std::unique_ptr<gpu::Driver> driver = gpu::implementation.open_driver(0, {});
  if (!driver->limits().subgroups) GTEST_SKIP() << "the adapter has no subgroups";
  EXPECT_TRUE(gpu::subgroups_are_consecutive(*driver));
  EXPECT_TRUE(Device::open().limits().subgroups);
}

TEST_F(Runtime, TimesEachDispatch) {
  const Device device = Device::open();
  if (!device.limits().timestamps) GTEST_SKIP() << "the adapter has no timestamp queries";
  const Buffer total = device.alloc(4);
  const std::vector<gpu::Timing> timings = device.profile(add_one_then_two(device, total));
  ASSERT_EQ(timings.size(), 2U);
  EXPECT_EQ(timings[1].label, "add");
  EXPECT_GT(timings[0].milliseconds + timings[1].milliseconds, 0);
  EXPECT_EQ(word_of(device, total), 3);
}

TEST_F(Runtime, ServesSeveralThreads) {
  const Device device = Device::open();
  const auto user = [&] {
    const Buffer total = device.alloc(4);
    for (int round = 1; round <= 30; ++round) {
      device.submit(add_one_then_two(device, total));
      EXPECT_EQ(word_of(device, total), 3 * round);
    }
  };
  std::thread other(user);
  user();
  other.join();
}

TEST_F(Runtime, IsOpenedBySeveralThreadsAtOnce) {
  const auto user = [] {
    const Device device = Device::open();
    const Buffer total = device.alloc(4);
    device.submit(add_one_then_two(device, total));
    EXPECT_EQ(word_of(device, total), 3);
  };
  std::vector<std::thread> users;
  while (users.size() < 6) users.emplace_back(user);
  for (std::thread& each : users) each.join();
}

/// Fails as a GPU does that has run out of memory, and then is reset.
class FailingDriver : public gpu::Driver {
 public:
  explicit FailingDriver(int& calls) : calls_(calls) {}
  gpu::AdapterInfo info() const override { return {}; }
  gpu::Limits limits() const override { return {}; }
  gpu::Handle create_buffer(int64_t bytes, gpu::BufferUse) override {
    ++calls_;
    require(bytes <= 4096, "out of GPU memory");
    return {};
  }
  gpu::Handle create_pipeline(std::string_view, std::string_view, gpu::Trust) override { lose(); }
  gpu::Handle create_bind_group(void*, std::span<const gpu::BufferRange>) override { lose(); }
  void write(void*, int64_t, std::span<const std::byte>) override { lose(); }
  std::uint64_t submit(std::span<const gpu::Command>) override { lose(); }
  void submit_timed(std::span<const gpu::Command>, void*) override { lose(); }
  double nanoseconds_per_tick() const override { return 1; }
  void read(std::uint64_t, void*, int64_t, std::span<std::byte>) override { lose(); }
  void wait_idle() override { lose(); }
  void destroy() override { lose(); }

 private:
  [[noreturn]] void lose() {
    ++calls_;
    throw DeviceLost("the GPU was reset");
  }
  int& calls_;
};

TEST(RuntimeFaults, LackOfMemoryPassesButALossIsFinal) {
  int calls = 0;
  const Device device = gpu::detail::make_device(std::make_unique<FailingDriver>(calls), {});
  const int64_t live = device.statistics().live_bytes;
  EXPECT_ERROR(device.alloc(1 << 20), "out of GPU memory");
  EXPECT_EQ(device.statistics().live_bytes, live);
  EXPECT_EQ(device.alloc(16).size(), 16);
  EXPECT_ERROR(device.sync(), "was reset");
  const int calls_at_loss = calls;
  EXPECT_ERROR(device.alloc(16), "was reset");
  EXPECT_ERROR(device.submit({}), "was reset");
  device.destroy();
  EXPECT_EQ(calls, calls_at_loss);
}

TEST(Unroll, TakesOnlyLoopsWithKnownCounts) {
  EXPECT_EQ(gpu::unroll_loops(
                "a for (var i = 0u; i < N; i++) {for (var j = 0u; j < 1u; j++) {f}} b", {{"N", 2}}),
            "a { let i = 0u;{ let j = 0u;f}}{ let i = 1u;{ let j = 0u;f}} b");
  for (const char* kept :
       {"for (var i = 0u; i < rows; i++) {}", "for (var i = 0u; i < N; i += 2u) {}",
        "for (var i = 0u; i < 2u * N; i++) {}"}) {
    EXPECT_EQ(gpu::unroll_loops(kept, {{"N", 2}}), kept);
  }
  EXPECT_ERROR(gpu::unroll_loops("for (var i = 0u; i < 2u; i++) { break; }", {}),
               "cannot use break");
  for (const char* misspelt :
       {"for (var i = 0u; i < M; i++) {}", "for (var i = 0; i < N; i++) {}",
        "for (var i = 0u; i < N; i = i + 1u) {}", "for (var i=0u; i<N; i++) {}"}) {
    EXPECT_ERROR(gpu::unroll_loops(misspelt, {{"N", 2}}), "would not be unrolled");
  }
}

}  // namespace
}  // namespace flashmoon::test
