// Release 0.1.0: tensors, attention, the kernels and the GPU runtime. Structs are filled by
// position, so that a member which moves is noticed.
#include <flashmoon/gpu_attention.h>
#include <flashmoon/ops.h>
#include <flashmoon/webgpu.h>

#include <array>
#include <numbers>

#include "check.h"

using namespace flashmoon;

namespace {

static_assert(std::derived_from<Error, std::runtime_error>);
static_assert(std::derived_from<OutOfMemory, Error> && std::derived_from<DeviceLost, Error>);
static_assert(Element<float> && dtype_of<bool> == DType::boolean && Shape::kMaxRank >= 4);
static_assert(requires(WGPUDevice device) {
  { gpu::adopt(device, gpu::DeviceOptions{}) } -> std::same_as<gpu::Device>;
});

void tensors() {
  std::array<float, 6> numbers{1, 2, 3, 4, 5, 6};
  const MutableTensorView rows{numbers.data(), {2, 3}};
  check(rows.is_contiguous() && rows.elements() == 6 && rows.bytes() == 24);
  check(rows.shape.rank() == 2 && rows.strides == Strides{3, 1} && rows.dtype == DType::f32);
  check(holds(rows.transpose(0, 1).slice(0, 1, 3), {2, 5, 3, 6}));
  check(holds({&numbers[5], DType::f32, {2}, {-2}}, {6, 4}));
  for (const DType dtype : {DType::f16, DType::bf16, DType::f64}) {
    Tensor other(dtype, {2, 3});
    copy(other, rows);
    check(holds(other.view(), {1, 2, 3, 4, 5, 6}) && other.dtype() == dtype);
    check(std::ssize(other.bytes()) == 6 * size_of(dtype) && other.shape() == Shape{2, 3});
  }
  check(to_string(DType::i64) == "i64" && to_string(rows.shape) == "[2, 3]");
  check(throws<Error>([] { Tensor(DType::i32, {1}).values<float>(); }));
}

// Two queries that weigh alike all the values that they see.
struct Inputs {
  Tensor q = floats({1, 1, 2, 1}, {0, 0});
  Tensor k = floats({1, 1, 3, 1}, {1, 1, 1});
  Tensor v = floats({1, 1, 3, 1}, {2, 4, 9});
};

void attention_on_the_host() {
  const auto [q, k, v] = Inputs();
  check(holds(attention(q, k, v), {5, 5}));
  check(holds(attention(gpu::Device::open(), q, k, v, {.causal = true}), {3, 5}));
  check(holds(reference::attention(q, k, v, {.window_left = 0}), {6.5, 9}));

  const std::array<bool, 3> mask{true, false, true};
  const std::int32_t length = 3;
  const float sink = 0;
  Tensor out(DType::f16, {1, 1, 2, 1});
  Tensor lse(DType::f32, {1, 1, 2});
  const AttentionOptions all{
      false,          0.5,        30.0, 1,  0, {{mask.data(), {3}}}, {{&length, {1}}},
      {{&sink, {1}}}, lse.view(), 16,   16, 1};
  attention_into(out, q, k, v, all);
  check(holds(out, {1, 4.5}) && holds(lse, {std::numbers::ln2, std::numbers::ln2}));
  attention_into(gpu::Device::open(), out, q, k, v);
  check(holds(out, {5, 5}));

  const Tensor other = floats({1, 1, 2, 1}, {1, 3});
  const std::array<PartialAttention, 2> parts{{{out, lse}, {other, lse}}};
  Tensor total(DType::f32, {1, 1, 2});
  check(holds(merge_attention(parts, total), {3, 4}) && holds(total, {std::log(4), std::log(4)}));
}

void attention_on_resident_tensors() {
  const Inputs in;
  const gpu::Device device = gpu::Device::open();
  const gpu::TensorView out = device.alloc(DType::f32, {1, 1, 2, 1});
  gpu::Pass pass;
  pass.dispatch(gpu::prepare_attention(device, out, device.upload(in.q), device.upload(in.k),
                                       device.upload(in.v), gpu::AttentionOptions{true}));
  device.submit(pass);
  check(holds(device.download(out), {3, 5}));
}

void kernels() {
  const Tensor x = floats({1, 2}, {3, 4});
  const Tensor table = floats({2, 2}, {1, 0, 1, 1});
  const Tensor ones = floats({2}, {1, 1});
  const ops::Norm norm{ones.view(), 12.5};  // It divides x by 5.
  std::array<std::int32_t, 2> tokens{1, 0};
  const MutableTensorView ids{tokens.data(), {2}};
  const std::int32_t one = 1;
  const TensorView length{&one, {1}};
  Tensor out(DType::f32, {1, 2});
  const auto gives = [&](const ops::Op& op, const std::vector<double>& expected) {
    ops::run(op, 1);
    return holds(out, expected);
  };
  check(gives(ops::Embed{out.view(), ops::Weight{table.view()}, ids, length}, {1, 1}));
  check(gives(ops::Add{out.view(), x.view()}, {4, 5}));
  check(gives(ops::Linear{out.view(), x.view(), {table.view()}, ones.view(), norm, {}, true},
              {5.6, 7.4}));
  check(gives(ops::RmsNorm{out.view(), x.view(), norm, std::nullopt}, {0.6, 0.8}));
  check(gives(ops::SiluMultiply{out.view(), x.view(), x.view()}, {8.57317, 15.71222}));

  const Tensor heads = floats({1, 3, 2}, {3, 4, 3, 4, 5, 6});
  const Tensor rotations = ops::rotation_table(std::array{1.0}, 1, 2);
  Tensor rotated(DType::f32, {1, 1, 2});
  Tensor keys(DType::f32, {1, 1, 2});
  Tensor values(DType::f32, {1, 1, 2});
  ops::run_reference(ops::Rope{rotated.view(), heads.view(), rotations.view(), length, std::nullopt,
                               ops::Rope::Cache{keys.view(), values.view(), norm}});
  check(holds(rotated, {6, 8}) && holds(keys, {1.2, 1.6}) && holds(values, {5, 6}));

  const Tensor logits = floats({3}, {0, 0, std::numbers::ln2_v<float>});
  Tensor logprob(DType::f32, {1});
  ops::run(ops::Sample{ids, logits.view(), {0.7, 1, 0.9, 1.1, 42}, length, logprob.view()});
  check(tokens[1] == 2 && holds(logprob, {-std::numbers::ln2}));

  const gpu::Device device = gpu::Device::open();
  const gpu::TensorView best = device.alloc(DType::i32, {1});
  gpu::Pass pass;
  pass.dispatch(ops::prepare(device, ops::Argmax{best, device.upload(logits)}));
  device.submit(pass);
  check(device.download(best).values<std::int32_t>()[0] == 2);

  const Tensor matrix = floats({1, 32}, std::vector(32, 127.0F));
  check(holds(ops::dequantize(ops::quantize(matrix, DType::q8, 1)), std::vector(32, 127.0)));
  check(ops::quantize(matrix, DType::q4).dtype() == DType::q4);
}

void the_runtime() {
  const gpu::AdapterInfo first = gpu::adapters().at(0);
  check(!first.name.empty() && !first.backend.empty() && first.driver == gpu::adapters()[0].driver);
  check(first.kind <= gpu::AdapterKind::software && !gpu::Device::select("cpu"));
  check(to_string(gpu::AdapterKind::discrete) == "discrete");
  int lines = 0;
  const gpu::Limits limits{1 << 28, 1 << 27, 16384, 256, false, true};
  const gpu::Device device =
      gpu::Device::open({0, limits, 1e9, [&](std::string_view) { ++lines; }});
  check(device.info().name == first.name && device.limits().workgroup_bytes == 16384 && lines > 0);

  const gpu::Kernel twice = device.compile(R"(
      @group(0) @binding(0) var<storage, read_write> x: array<f32>;
      @compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3u) { x[id.x] *= 2; })",
                                           "twice");
  const Tensor numbers = floats({2}, {1, 2});
  const gpu::Buffer source = device.upload(numbers.bytes());
  const gpu::Buffer owner = device.alloc(16);
  const gpu::Buffer x = gpu::adopt(device, gpu::native_handle(owner));
  gpu::Pass pass;
  pass.copy(x, source, source.size());
  pass.write(gpu::Address(x) + 8, numbers.bytes().first(4));
  pass.dispatch(device.bind(twice, {gpu::Binding(gpu::Address(x, 0), 16)}, {4, 1, 1}, 4));
  device.write({x, 12}, numbers.bytes().last(4));
  device.submit(pass);
  device.sync();
  Tensor result(DType::f32, {4});
  device.read(x, result.bytes());
  check(holds(result, {2, 4, 2, 4}));
  gpu::Readback readback = device.start_read(x, 16);
  check(std::ranges::equal(readback.wait(), result.bytes()));
  if (device.limits().timestamps) {
    const gpu::Timing timing = device.profile(pass).at(0);
    check(timing.label == "twice" && timing.milliseconds >= 0);
  }

  const gpu::Statistics made = device.statistics();
  check(std::min({made.buffers, made.bind_groups, made.pipelines, made.submits, made.live_bytes}) >
        0);
  device.destroy();
  check(throws<DeviceLost>([&] { device.sync(); }));
}

}  // namespace

int main() {
  return status_of(tensors, attention_on_the_host, attention_on_resident_tensors, kernels,
                   the_runtime);
}
