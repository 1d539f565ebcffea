// A KV cache that stays on the GPU: prefill, append, decode and rewind, with attention prepared
// once.
#include <flashmoon/gpu_attention.h>

#include "common.h"

using namespace flashmoon;

constexpr std::int64_t kHeads = 8;
constexpr std::int64_t kKvHeads = 2;
constexpr std::int64_t kDepth = 64;
constexpr std::int64_t kCapacity = 1024;

// Tensors are stored as [1, tokens, heads, depth], so appending tokens is one write.
struct Cache {
  gpu::TensorView keys;
  gpu::TensorView values;
  gpu::TensorView length;
};

/// Attention for a fixed number of new tokens, against however much of the cache is in use.
class Step {
 public:
  Step(const gpu::Device& device, const Cache& cache, std::int64_t tokens)
      : device_(device),
        cache_(cache),
        queries_(device.alloc(DType::f32, {1, tokens, kHeads, kDepth})),
        out_(device.alloc(DType::f32, {1, kHeads, tokens, kDepth})),
        attention_(gpu::prepare_attention(device, out_, queries_.transpose(1, 2),
                                          cache.keys.transpose(1, 2), cache.values.transpose(1, 2),
                                          {.causal = true, .kv_lengths = cache.length})) {}

  /// Puts k and v at `position`, and forgets all that came after it.
  Tensor run(std::int64_t position, const Tensor& q, const Tensor& k, const Tensor& v) const {
    const auto length = static_cast<std::int32_t>(position + q.shape()[1]);
    gpu::Pass pass;
    pass.write(queries_.data, q.bytes());
    pass.write(cache_.keys.slice(1, position, length).data, k.bytes());
    pass.write(cache_.values.slice(1, position, length).data, v.bytes());
    pass.write(cache_.length.data, std::as_bytes(std::span(&length, 1)));
    pass.dispatch(attention_);
    device_.submit(pass);
    return device_.download(out_);
  }

 private:
  gpu::Device device_;
  Cache cache_;
  gpu::TensorView queries_;
  gpu::TensorView out_;
  std::vector<gpu::Dispatch> attention_;
};

int main() try {
  const gpu::Device device = gpu::Device::open();
  const Shape shape{1, kCapacity, kKvHeads, kDepth};
  const Cache cache{device.alloc(DType::f16, shape), device.alloc(DType::f16, shape),
                    device.alloc(DType::i32, {1})};
  const Step prefill(device, cache, 32);
  const Step decode(device, cache, 1);

  // The oracle works on a copy of the cache on the host.
  Tensor keys(DType::f16, shape);
  Tensor values(DType::f16, shape);
  unsigned seed = 0;
  const auto advance = [&](const char* what, const Step& step, std::int64_t from, std::int64_t to) {
    const Tensor q = random_tensor({1, to - from, kHeads, kDepth}, ++seed);
    const Tensor k = convert(random_tensor({1, to - from, kKvHeads, kDepth}, ++seed), DType::f16);
    const Tensor v = convert(random_tensor({1, to - from, kKvHeads, kDepth}, ++seed), DType::f16);
    copy(keys.view().slice(1, from, to), k);
    copy(values.view().slice(1, from, to), v);
    const Tensor expected =
        reference::attention(q.view().transpose(1, 2), keys.view().slice(1, 0, to).transpose(1, 2),
                             values.view().slice(1, 0, to).transpose(1, 2), {.causal = true});
    return matches(what, step.run(from, q, k, v), expected);
  };

  const bool right = advance("prefill", prefill, 0, 32) && advance("append", prefill, 32, 64) &&
                     advance("decode", decode, 64, 65) && advance("decode", decode, 65, 66) &&
                     advance("rewind and decode", decode, 20, 21);
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
