// The backward pass on tensors that stay on the GPU.
#include "attention/backward_problem.h"
#include "flashmoon/gpu_attention_backward.h"

namespace flashmoon::test {
namespace {

class ResidentBackward : public testing::Test {
 protected:
  void SetUp() override { REQUIRE_GPU(); }
};

/// Packed sequences with every option, which are more tensors than a shader can bind.
class Trainer {
 public:
  Trainer(const gpu::Device& device, Precision precision)
      : device_(device), case_({.queries = 70, .keys = 70, .depth = 8, .value_depth = 8}) {
    const auto integers = [&](int64_t count) {
      return indices_.emplace_back(device.alloc(DType::i32, {count}));
    };
    const gpu::AttentionOptions options{.causal = true,
                                        .softcap = 20,
                                        .mask = device.upload(mask_),
                                        .kv_lengths = integers(3),
                                        .sinks = device.upload(by_head_),
                                        .lse = device.alloc(DType::f32, {1, 2, 70}),
                                        .precision = precision,
                                        .q_lengths = integers(3),
                                        .q_offsets = integers(4),
                                        .kv_offsets = integers(4),
                                        .alibi_slopes = device.upload(by_head_),
                                        .dropout = 0.2,
                                        .seed = 11,
                                        .step = integers(1)};
    const gpu::BackwardInputs in{device.upload(case_.q), device.upload(case_.k),
                                 device.upload(case_.v), device.alloc(DType::f32, case_.q.shape()),
                                 options.lse.value(),    device.upload(case_.dout)};
    gradients_ = {guarded(in.q.shape), guarded(in.k.shape), guarded(in.v.shape),
                  device.alloc(DType::f32, {2})};
    gpu::AttentionOptions exact = options;
    exact.precision = Precision::exact;
    step_.dispatch(gpu::prepare_attention(device, in.out, in.q, in.k, in.v, exact));
    step_.dispatch(gpu::prepare_attention_backward(device, gradients_, in, options));
  }

  /// kv_lengths, q_lengths, q_offsets, kv_offsets and the step.
  void step(const std::array<std::vector<std::int32_t>, 5>& integers) {
    for (std::size_t i = 0; i < integers.size(); ++i)
      device_.write(indices_[i].data, std::as_bytes(std::span(integers[i])));
    device_.submit(step_);
  }

  double error() {
    std::vector<Tensor> held;
    held.reserve(indices_.size());
    for (const gpu::TensorView& index : indices_) held.push_back(device_.download(index));
    case_.options = {.causal = true,
                     .softcap = 20,
                     .mask = mask_,
                     .kv_lengths = held[0],
                     .sinks = by_head_,
                     .q_lengths = held[1],
                     .q_offsets = held[2],
                     .kv_offsets = held[3],
                     .alibi_slopes = by_head_,
                     .dropout = 0.2,
                     .seed = 11,
                     .step = held[4]};
    Gradients actual{device_.download(gradients_.dq), device_.download(gradients_.dk),
                     device_.download(gradients_.dv), device_.download(gradients_.dsinks.value())};
    return case_.error_of(actual);
  }

  bool are_guards_intact() const {
    return std::ranges::all_of(guards_, [&](const gpu::TensorView& guard) {
      return max_error(device_.download(guard), filled(guard.shape, kGuard)) == 0;
    });
  }

 private:
  static constexpr double kGuard = 12288;

  /// Each head lies between two rows that nothing should write.
  gpu::TensorView guarded(Shape shape) {
    const int64_t rows = std::exchange(shape[2], shape[2] + 2);
    const gpu::TensorView whole = device_.upload(filled(shape, kGuard));
    guards_.insert(guards_.end(), {whole.slice(2, 0, 1), whole.slice(2, rows + 1, rows + 2)});
    return whole.slice(2, 1, rows + 1);
  }

  gpu::Device device_;
  BackwardCase case_;
  Tensor mask_ = random_tensor(DType::f16, {70, 70}, 5);
  Tensor by_head_ = tensor_of({2}, {0.125, 0.02});
  std::vector<gpu::TensorView> indices_;
  std::vector<gpu::TensorView> guards_;
  gpu::GradientViews gradients_;
  gpu::Pass step_;
};

void train(const gpu::Device& device, Precision precision, double tolerance) {
  Trainer trainer(device, precision);
  trainer.step({{{20, 0, 45}, {20, 3, 40}, {0, 20, 23, 70}, {0, 20, 25, 70}, {1}}});
  EXPECT_LT(trainer.error(), tolerance);

  std::mt19937 engine(1);
  const auto wrong = [&](std::size_t count) {
    std::vector<std::int32_t> numbers(count);
    for (std::int32_t& number : numbers)
      number = static_cast<std::int32_t>(engine() % 4 == 0 ? engine() : engine() % 90);
    return numbers;
  };
  const int64_t pipelines = device.statistics().pipelines;
  for (int step = 0; step < 30; ++step)
    trainer.step({wrong(3), wrong(3), wrong(4), wrong(4), wrong(1)});
  EXPECT_TRUE(trainer.are_guards_intact());

  trainer.step({{{60, 1, 2}, {5, 30, 1}, {0, 9, 40, 41}, {0, 60, 61, 65}, {2}}});
  EXPECT_LT(trainer.error(), tolerance);
  EXPECT_EQ(device.statistics().pipelines, pipelines);
}

TEST_F(ResidentBackward, FollowsChangingBatchesAndSurvivesWrongIndices) {
  train(gpu::Device::open({.limits = gpu::Limits{}}), Precision::exact, 2e-5);
}

TEST_F(ResidentBackward, DoesSoOnMatrixUnits) {
  REQUIRE_MATRIX_UNITS();
  train(*device_with_matrix_units(), Precision::fast, 0x1p-8);
}

TEST_F(ResidentBackward, DividesWorkThatExceedsTheLimits) {
  const gpu::Device device =
      gpu::Device::open({.limits = gpu::Limits{.buffer_bytes = 30'000, .binding_bytes = 9'000}});
  BackwardCase c({.batch = 3, .heads = 4, .kv_heads = 2, .queries = 60, .keys = 120});
  const Tensor sinks = random_tensor(DType::f32, {4}, 5);
  c.options = {.causal = true, .sinks = sinks, .dropout = 0.3, .seed = 1};
  Gradients gradients = attention_backward(device, c.inputs(), c.options);
  EXPECT_LT(c.error_of(gradients), 2e-5);
  EXPECT_LT(max_error(attention(device, c.q, c.k, c.v, c.options), c.inputs().out), 1e-5);
}

TEST_F(ResidentBackward, HoldsOneHeadOf32768TokensWithin300Mb) {
  const gpu::Device device = gpu::Device::open();
  const auto room = [&] { return device.alloc(DType::f32, {1, 1, 32768, 64}); };
  const auto work = gpu::prepare_attention_backward(
      device, {room(), room(), room()},
      {room(), room(), room(), room(), device.alloc(DType::f32, {1, 1, 32768}), room()});
  EXPECT_GT(device.statistics().live_bytes, 8 * room().bytes());
  EXPECT_LT(device.statistics().live_bytes, 300e6);
}

TEST_F(ResidentBackward, NeedsABufferForEachGradient) {
  const gpu::Device device = gpu::Device::open();
  const auto room = [&] { return device.alloc(DType::f32, {1, 1, 4, 4}); };
  const gpu::TensorView x = room();
  const gpu::TensorView twice = room();
  const gpu::BackwardInputs inputs{x, x, x, x, device.alloc(DType::f32, {1, 1, 4}), x};
  EXPECT_ERROR(gpu::prepare_attention_backward(device, {room(), twice, twice}, inputs),
               "dk and dv are in one buffer");
  EXPECT_ERROR(gpu::prepare_attention_backward(device, {x, room(), room()}, inputs),
               "dq and q are in one buffer");
}

}  // namespace
}  // namespace flashmoon::test
