// One preparation on the GPU, for batches that change and for indices that are wrong.
#include "attention/gpu/plan.h"
#include "support/support.h"

namespace flashmoon::test {
namespace {

using Integers = std::vector<std::int32_t>;

/// An engine's step for up to 3 sequences: packed new rows go into 6 pages of 16 keys in 8 bits,
/// and then the queries attend. With every option, it has more tensors than a shader can bind.
class Engine {
 public:
  static constexpr double kGuard = 12288;

  Engine(const gpu::Device& device, int64_t rows, Precision precision)
      : device_(device),
        q_(random_tensor(DType::f32, {1, 4, rows, 16}, 1)),
        mask_(random_tensor(DType::f16, {rows, 48}, 2)),
        new_rows_(device.alloc(DType::f32, {1, 2, rows, 16})),
        out_(guarded(DType::f32, q_.shape())),
        lse_(device.alloc(DType::f32, {1, 4, rows})) {
    const gpu::AppendOptions where{.kv_lengths = indices_[0],
                                   .q_offsets = indices_[1],
                                   .page_table = indices_[2],
                                   .k_scales = cache_[2],
                                   .v_scales = cache_[3]};
    step_.dispatch(
        gpu::prepare_append_kv(device, cache_[0], cache_[1], new_rows_, new_rows_, where));
    step_.dispatch(gpu::prepare_attention(device, out_, device.upload(q_), cache_[0], cache_[1],
                                          {.causal = true,
                                           .mask = device.upload(mask_),
                                           .kv_lengths = where.kv_lengths,
                                           .sinks = device.upload(by_head_),
                                           .lse = lse_,
                                           .precision = precision,
                                           .q_offsets = where.q_offsets,
                                           .page_table = where.page_table,
                                           .k_scales = where.k_scales,
                                           .v_scales = where.v_scales,
                                           .alibi_slopes = device.upload(by_head_)}));
  }

  void step(const std::array<Integers, 3>& lengths_offsets_and_table) {
    for (int i = 0; i < 3; ++i) {
      device_.write(indices_[i].data, std::as_bytes(std::span(lengths_offsets_and_table[i])));
    }
    device_.write(new_rows_.data, random_tensor(DType::f32, new_rows_.shape, ++steps_).bytes());
    device_.submit(step_);
  }

  /// Of the last step, from the oracle on the cache as it now is.
  double error() const {
    std::vector<Tensor> held;
    const auto host = [&](const gpu::TensorView& view) {
      return held.emplace_back(device_.download(view)).view();
    };
    Tensor lse(DType::f64, lse_.shape);
    const Tensor expected = reference::attention(q_, host(cache_[0]), host(cache_[1]),
                                                 {.causal = true,
                                                  .mask = mask_,
                                                  .kv_lengths = host(indices_[0]),
                                                  .sinks = by_head_,
                                                  .lse = lse,
                                                  .q_offsets = host(indices_[1]),
                                                  .page_table = host(indices_[2]),
                                                  .k_scales = host(cache_[2]),
                                                  .v_scales = host(cache_[3]),
                                                  .alibi_slopes = by_head_});
    return std::max(max_error(host(out_), expected), max_error(host(lse_), lse));
  }

  std::vector<double> scales() const { return values_of(device_.download(cache_[2])); }

  /// A guard that was read as a scale would show in the output too.
  void expect_guards_untouched() const {
    for (const gpu::TensorView& view : {out_, cache_[2], cache_[3]}) {
      const int64_t all = view.data.buffer.size() / 4;
      const auto values = values_of(device_.download({view.data.buffer, DType::f32, {all}}));
      EXPECT_EQ(std::ranges::count(values, kGuard), all - view.elements());
    }
    EXPECT_LT(max_error(device_.download(out_), filled(out_.shape, 0)), 10);
  }

 private:
  /// Zeros, with rows of kGuard before and after those of each head.
  gpu::TensorView guarded(DType dtype, Shape shape) const {
    const int64_t rows = shape[2];
    shape[2] += 8;
    Tensor all = filled(shape, kGuard, dtype);
    const MutableTensorView own = all.view().slice(2, 4, 4 + rows);
    copy(own, filled(own.shape, 0));
    return device_.upload(all).slice(2, 4, 4 + rows);
  }

  gpu::Device device_;
  Tensor q_, mask_;
  Tensor by_head_ = random_tensor(DType::bf16, {4}, 3, 0.1F);
  gpu::TensorView new_rows_, out_, lse_;
  std::array<gpu::TensorView, 3> indices_{device_.alloc(DType::i32, {3}),
                                          device_.alloc(DType::i32, {4}),
                                          device_.alloc(DType::i32, {3, 3})};
  std::array<gpu::TensorView, 4> cache_{
      guarded(DType::i8, {6, 2, 16, 16}), guarded(DType::i8, {6, 2, 16, 16}),
      guarded(DType::f32, {6, 2, 16, 1}), guarded(DType::f32, {6, 2, 16, 1})};
  gpu::Pass step_;
  int steps_ = 10;
};

/// The rows that there is room for, which choose the kernel, and the precision.
class ResidentBatches : public testing::TestWithParam<std::pair<int64_t, Precision>> {
 protected:
  void SetUp() override { REQUIRE_GPU(); }
};

TEST_P(ResidentBatches, ChangeWithoutCreatingAnythingAndWrongIndicesStayInBounds) {
  const auto [rows, precision] = GetParam();
  const gpu::Device device = gpu::Device::open();
  Engine engine(device, rows, precision);
  const double tolerance = precision == Precision::fast ? 0.01 : 1e-5;
  engine.step({{{20, 3, 0}, {0, 20, 23, 23}, {5, 2, -1, 0, -1, -1, -1, -1, -1}}});
  EXPECT_LT(engine.error(), tolerance);
  const gpu::Statistics before = device.statistics();
  // The third sequence shares the first one's first page.
  engine.step({{{33, 3, 18}, {0, 13, 13, 15}, {5, 2, 1, 0, -1, -1, 5, 3, -1}}});
  EXPECT_LT(engine.error(), tolerance);
  engine.step({{{34, 4, 19}, {0, 1, 2, 3}, {5, 2, 1, 0, -1, -1, 5, 3, -1}}});
  EXPECT_LT(engine.error(), tolerance);
  EXPECT_EQ(device.statistics().buffers, before.buffers);
  EXPECT_EQ(device.statistics().bind_groups, before.bind_groups);

  // A page that is none, a length past the table, and one below 0: each row is dropped.
  const std::vector<double> scales = engine.scales();
  engine.step({{{35, 49, -4}, {0, 1, 2, 3}, {5, 2, 6, 0, 0, 0, 5, 3, 4}}});
  EXPECT_EQ(engine.scales(), scales);

  std::mt19937 random(1);
  const Integers wild{0, 1, 5, 6, 17, 24, 48, 49, 61, -1, -9, 1 << 28, INT32_MAX, INT32_MIN};
  for (int round = 0; round < 100; ++round) {
    std::array indices{Integers(3), Integers(4), Integers(9)};
    for (Integers& each : indices)
      std::ranges::generate(each, [&] { return wild[random() % wild.size()]; });
    engine.step(indices);
    engine.expect_guards_untouched();
  }
}

INSTANTIATE_TEST_SUITE_P(On, ResidentBatches,
                         testing::Values(std::pair{23, Precision::exact},
                                         std::pair{60, Precision::exact},
                                         std::pair{60, Precision::fast}));

TEST(ResidentIndices, InOneBufferShareABindingAndNeedNoDispatchOfTheirOwn) {
  REQUIRE_GPU();
  const gpu::Device device = gpu::Device::open();
  const Tensor x = random_tensor(DType::f32, {1, 1, 4, 4}, 1);
  const Tensor all = tensor_of({7}, {0, 1, 4, 1, 2, 1, 3}, DType::i32);
  const Tensor slopes = filled({1}, 0.5);
  const auto options_for = [&]<class Options>(Options options, const auto& part) {
    options.q_offsets = part(0, 3);
    options.kv_offsets = part(0, 3);
    options.q_lengths = part(3, 5);
    options.kv_lengths = part(5, 7);
    return options;
  };
  const Tensor expected = reference::attention(
      x, x, x, options_for(AttentionOptions{.alibi_slopes = slopes}, [&](int begin, int end) {
        return all.view().slice(0, begin, end);
      }));
  const gpu::TensorView in = device.upload(x);
  const auto dispatches_with = [&](const auto& part) {
    const gpu::TensorView out = device.alloc(DType::f32, x.shape());
    gpu::Plan plan{
        device,
        gpu::prepare_attention(
            device, out, in, in, in,
            options_for(gpu::AttentionOptions{.alibi_slopes = device.upload(slopes)}, part))};
    plan.submit();
    EXPECT_LT(max_error(device.download(out), expected), 1e-6);
    return plan.dispatches.size();
  };
  const gpu::TensorView together = device.upload(all);
  EXPECT_EQ(dispatches_with([&](int begin, int end) { return together.slice(0, begin, end); }), 1);
  EXPECT_EQ(dispatches_with(
                [&](int begin, int end) { return device.upload(all.view().slice(0, begin, end)); }),
            2);
}

TEST(ResidentIndices, OnlyThePagesInUseAreUploaded) {
  REQUIRE_GPU();
  const gpu::Device device = gpu::Device::open({.limits = gpu::Limits{.buffer_bytes = 9'000}});
  const Tensor q = random_tensor(DType::f32, {1, 2, 1, 16}, 1);
  const Tensor pool = random_tensor(DType::f32, {500, 2, 32, 16}, 2);
  const Tensor table = tensor_of({1, 3}, {499, 7, 250}, DType::i64);
  EXPECT_LT(max_error(attention(device, q, pool, pool, {.page_table = table}),
                      reference::attention(q, pool, pool, {.page_table = table})),
            1e-5);
}

}  // namespace
}  // namespace flashmoon::test
