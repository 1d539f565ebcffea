// Attention on tensors that stay on the GPU.
#include "attention/gpu/plan.h"
#include "support/support.h"

namespace flashmoon::test {
namespace {

using gpu::Device;

class ResidentAttention : public testing::Test {
 protected:
  void SetUp() override { REQUIRE_GPU(); }

  static void run(const Device& device, std::span<const gpu::Dispatch> attention) {
    gpu::Pass pass;
    pass.dispatch(attention);
    device.submit(pass);
  }
};

TEST_F(ResidentAttention, FollowsACacheWithoutCreatingAnything) {
  const Device device = Device::open({.limits = gpu::Limits{}});
  for (const int64_t queries : {1, 40}) {
    constexpr int64_t kCapacity = 600;
    const Tensor q = random_tensor(DType::f32, {1, 2, queries, 32}, 1);
    const Tensor keys = random_tensor(DType::f16, {1, 1, kCapacity, 32}, 2);
    const gpu::TensorView cache = device.alloc(DType::f16, keys.shape());
    const gpu::TensorView length = device.alloc(DType::i32, {1});
    const gpu::TensorView out = device.alloc(DType::f32, q.shape());
    const auto attention = gpu::prepare_attention(device, out, device.upload(q), cache, cache,
                                                  {.causal = true, .kv_lengths = length});
    device.download(out);
    const gpu::Statistics before = device.statistics();

    // It grows, rewinds, and strays out of range. Unused slots hold NaN.
    for (const int wanted : {3, 64, 599, 3, 0, 700, -5}) {
      const int used = std::clamp<int>(wanted, 0, kCapacity);
      Tensor contents = filled(keys.shape(), kNan, DType::f16);
      copy(contents.view().slice(2, 0, used), keys.view().slice(2, 0, used));
      device.write(cache.data, contents.bytes());
      gpu::Pass pass;
      pass.write(length.data, std::as_bytes(std::span(&wanted, 1)));
      pass.dispatch(attention);
      device.submit(pass);
      const Tensor expected = reference::attention(
          q, keys, keys, {.causal = true, .kv_lengths = TensorView(&used, {1})});
      EXPECT_LT(max_error(device.download(out), expected), 1e-5) << queries << " on " << wanted;
    }
    const gpu::Statistics after = device.statistics();
    EXPECT_EQ(after.buffers, before.buffers);
    EXPECT_EQ(after.bind_groups, before.bind_groups);
    EXPECT_EQ(after.pipelines, before.pipelines);
  }
}

TEST_F(ResidentAttention, ReadsAndWritesStridedViewsAndNothingElse) {
  const Device device = Device::open();
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    for (const auto& [queries, first] : {std::pair{1, 4}, {1, 1}, {37, 4}, {37, 3}}) {
      // One [B,S,H,D] buffer holds q, k and v side by side, at aligned or odd columns.
      const Tensor fused = random_tensor(dtype, {2, 50, 6, 28}, 1);
      const auto part = [&](const auto& all, int64_t head, int64_t heads, int64_t rows) {
        return all.slice(3, first, first + 20)
            .slice(2, head, head + heads)
            .slice(1, 0, rows)
            .transpose(1, 2);
      };
      const auto reversed = [](auto view) {
        view.data = view.slice(2, view.shape[2] - 1, view.shape[2]).data;
        view.strides[2] *= -1;
        return view;
      };
      const gpu::TensorView resident = device.upload(fused);
      Tensor expected = filled(fused.shape(), 7, DType::f64);
      const gpu::TensorView out = device.upload(convert(expected, dtype));
      run(device,
          gpu::prepare_attention(device, part(out, 1, 4, queries), part(resident, 0, 4, queries),
                                 reversed(part(resident, 4, 1, 50)), part(resident, 5, 1, 50),
                                 {.causal = true, .precision = Precision::exact}));
      copy(part(expected.view(), 1, 4, queries),
           reference::attention(part(fused.view(), 0, 4, queries),
                                reversed(part(fused.view(), 4, 1, 50)),
                                part(fused.view(), 5, 1, 50), {.causal = true}));
      EXPECT_LT(max_error(device.download(out), expected, last_place(dtype)), 1e-5);
    }
  }
}

TEST_F(ResidentAttention, ReadsTransposedKeysAndMasks) {
  const Device device = Device::open();
  const Tensor q = random_tensor(DType::f32, {1, 2, 21, 12}, 1);
  const Tensor kv = random_tensor(DType::bf16, {1, 2, 12, 33}, 2);
  const Tensor mask = random_tensor(DType::f16, {33, 21}, 3);
  const gpu::TensorView keys = device.upload(kv).transpose(2, 3);
  const gpu::TensorView out = device.alloc(DType::f32, {1, 2, 12, 21}).transpose(2, 3);
  run(device, gpu::prepare_attention(device, out, device.upload(q), keys, keys,
                                     {.mask = device.upload(mask).transpose(0, 1)}));
  const TensorView host_keys = kv.view().transpose(2, 3);
  EXPECT_LT(
      max_error(device.download(out), reference::attention(q, host_keys, host_keys,
                                                           {.mask = mask.view().transpose(0, 1)})),
      1e-5);
}

TEST_F(ResidentAttention, DividesWorkThatExceedsTheLimits) {
  const Device device =
      Device::open({.limits = gpu::Limits{.buffer_bytes = 40'000, .binding_bytes = 9'000}});
  const Tensor q = random_tensor(DType::f32, {3, 6, 100, 16}, 1);
  const Tensor kv = random_tensor(DType::f32, {3, 2, 120, 16}, 2);
  const Tensor sinks = random_tensor(DType::f32, {6}, 3);
  const Tensor lengths = tensor_of({3}, {120, 7, 101}, DType::i32);
  const AttentionOptions options{.causal = true, .kv_lengths = lengths, .sinks = sinks};
  EXPECT_LT(
      max_error(attention(device, q, kv, kv, options), reference::attention(q, kv, kv, options)),
      1e-5);
  const Tensor long_keys = random_tensor(DType::f32, {3, 2, 200, 16}, 2);
  EXPECT_ERROR(attention(device, q, long_keys, long_keys), "k spans 12800 bytes");
}

TEST_F(ResidentAttention, BoundsTheWorkInASubmit) {
  const Device device = Device::open({.flops_per_submit = 1e6});
  const Tensor x = random_tensor(DType::f32, {1, 8, 128, 16}, 1);
  EXPECT_LT(max_error(attention(device, x, x, x), reference::attention(x, x, x)), 1e-5);
  EXPECT_GE(device.statistics().submits, 8);
}

TEST_F(ResidentAttention, CoversMoreWorkgroupsThanAGridAxis) {
  const Tensor x = random_tensor(DType::f32, {257, 256, 1, 1}, 1);
  EXPECT_LT(max_error(attention(Device::open(), x, x, x), x), 1e-6);
}

TEST_F(ResidentAttention, ANewLengthCompilesNothing) {
  const Device device = Device::open();
  const Tensor q = random_tensor(DType::f32, {1, 2, 1, 64}, 1);
  const Tensor kv = random_tensor(DType::f32, {1, 2, 3000, 64}, 2);
  attention(device, q, kv, kv);
  const int64_t pipelines = device.statistics().pipelines;
  attention(device, q, kv.view().slice(2, 0, 2501), kv.view().slice(2, 0, 2501));
  EXPECT_EQ(device.statistics().pipelines, pipelines);
}

TEST_F(ResidentAttention, RefusesWhatItCannotBind) {
  const Device device = Device::open();
  const gpu::TensorView both = device.alloc(DType::f32, {2, 1, 4, 8});
  const gpu::TensorView x = both.slice(0, 0, 1);
  const gpu::TensorView out = device.alloc(DType::f32, x.shape);
  EXPECT_ERROR(gpu::prepare_attention(device, both.slice(0, 1, 2), x, x, x),
               "out and q are in one buffer");
  EXPECT_ERROR(gpu::prepare_attention(device, out, {x.data + 2, DType::f32, x.shape}, x, x),
               "offset 2");
  EXPECT_ERROR(
      gpu::prepare_attention(device, out, x, x, x, {.kv_lengths = device.alloc(DType::i64, {1})}),
      "i32");
  const gpu::TensorView far(x.data, DType::f32, both.shape, {int64_t{1} << 31, 32, 8, 1});
  EXPECT_ERROR(
      gpu::prepare_attention(device, device.alloc(DType::f32, both.shape), far, both, both),
      "do not fit a buffer of 256");
}

TEST(Tiling, FitsTheDefaultLimitsAndKeepsSplitsSmall) {
  for (const int64_t depth : {1, 17, 64, 96, 128, 256, 513, 1024, 5000}) {
    for (const int64_t queries : {1, 3, 16, 17, 100, 4096, 65536}) {
      attn::Problem problem;
      problem.batch = problem.heads = problem.kv_heads = 1;
      problem.queries = queries;
      problem.keys = 65536;
      problem.left = problem.right = 1 << 20;
      problem.depth = problem.value_depth = depth;
      for (const DType type : {DType::f32, DType::i8}) {
        problem.cache_type = type;
        const attn::Tiling tiling = choose_tiling(problem, {}, gpu::AdapterKind::discrete);
        EXPECT_LE(tiling.workgroup_bytes(problem), 16384) << queries << " x " << depth;
        EXPECT_LE(tiling.tile.teams.threads, 256);
        EXPECT_LE((tiling.splits - 1) * queries * depth * 4, 32 << 20);
      }
    }
  }
}

}  // namespace
}  // namespace flashmoon::test
