#include "llm/cache.h"

#include <algorithm>
#include <cmath>

#include "core/message.h"
#include "core/precision.h"
#include "gpu/launch.h"
#include "gpu/matrix_units.h"
#include "os/os.h"

namespace flashmoon::llm {
namespace {

constexpr int64_t kMaxBytesHeldTwice = 64 << 20;

/// Each layer's keys are one buffer, and a head of them, like the rotations, is one binding.
int64_t longest_on(const gpu::Limits& limits, const Config& config, DType kv) {
  return std::min(limits.buffer_bytes / (config.kv_heads * config.head_size * size_of(kv)),
                  gpu::rows_per_binding(limits, 4 * config.head_size));
}

/// WebGPU does not tell how much memory a GPU has, so it gets a share that most can spare.
int64_t cache_budget(const Network& network) {
  const int64_t spare = (os::usable_memory_bytes() - network.weight_bytes) / 4;
  const std::optional<gpu::Device> device = network.backend->device();
  if (device && device->info().kind == gpu::AdapterKind::discrete) return int64_t{2} << 30;
  return device ? std::min(spare, int64_t{2} << 30) : spare;
}

Operand moved(const Backend& backend, const Operand& old, DType dtype, const Shape& shape) {
  Operand larger = backend.alloc(dtype, shape);
  for (int64_t head = 0; old.shape.rank() > 0 && head < shape[0]; ++head) {
    const int64_t kept = std::min(old.shape[1], shape[1]);
    backend.copy(larger.slice(0, head, head + 1).slice(1, 0, kept),
                 old.slice(0, head, head + 1).slice(1, 0, kept));
  }
  return larger;
}

Async<bool> holds_infinity(const Backend& backend, const Operand& heads, int64_t length) {
  for (int64_t head = 0; head < heads.shape[0]; ++head) {
    const PendingRead read = backend.start_read(heads.slice(0, head, head + 1).slice(1, 0, length));
    const Tensor wide = convert(co_await read(), DType::f32);
    if (std::ranges::any_of(wide.values<float>(), [](float x) { return std::isinf(x); }))
      co_return true;
  }
  co_return false;
}

}  // namespace

Precision resolve_precision(const Network& network, const SequenceOptions& options) {
  const Precision precision = for_data(options.precision, options.kv != DType::f32);
  const std::optional<gpu::Device> device = network.backend->device();
  const bool is_fast =
      device ? gpu::wants_matrix_units(*device, precision) : precision != Precision::exact;
  return is_fast ? Precision::fast : Precision::exact;
}

int64_t resolve_context(const Network& network, const SequenceOptions& options) {
  const Config& config = network.config;
  require(options.kv == DType::f16 || options.kv == DType::f32, "the KV cache is f16 or f32, not ",
          options.kv);
  const std::optional<gpu::Device> device = network.backend->device();
  const int64_t fitting = device ? longest_on(device->limits(), config, options.kv) : INT64_MAX;
  if (options.context == 0) {
    const int64_t affordable = cache_budget(network) / config.cache_bytes_per_token(options.kv);
    return std::min(
        {std::max(round_down(affordable, 1024), kMinDefaultContext), config.max_context, fitting});
  }
  require(options.context >= 2 && options.context <= config.max_context, "a context of ",
          options.context, " tokens is outside this model's range of 2 to ", config.max_context);
  require(options.context <= fitting, "a context of ", options.context,
          " tokens is more than this GPU's buffers hold: the most is ", fitting);
  return options.context;
}

Async<> grow(Cache& cache, const Network& network, DType kv, int64_t positions) {
  const Backend& backend = *network.backend;
  const Config& config = network.config;
  if (cache.layers.empty()) cache.length = backend.alloc(DType::i32, {1});
  cache.layers.resize(config.layers);
  const Shape shape{config.kv_heads, positions, config.head_size};
  int64_t held_twice = 0;
  for (Cache::Layer& layer : cache.layers) {
    held_twice += 2 * layer.keys.elements() * size_of(kv);
    layer.keys = moved(backend, layer.keys, kv, shape);
    layer.values = moved(backend, layer.values, kv, shape);
    // The old buffers are freed only once the copies have run.
    if (held_twice >= kMaxBytesHeldTwice) {
      co_await backend.sync();
      held_twice = 0;
    }
  }
  const Operand tokens = backend.alloc(DType::i32, {positions + 1});
  if (cache.tokens.shape.rank() > 0) {
    const int64_t kept = std::min(cache.tokens.shape[0], positions + 1);
    backend.copy(tokens.slice(0, 0, kept), cache.tokens.slice(0, 0, kept));
  }
  cache.tokens = tokens;
  cache.rotations = backend.upload(
      ops::rotation_table(config.frequencies.values, positions, config.frequencies.factor));
  co_await backend.sync();
}

Async<> refuse_overflow(const Cache& cache, const Backend& backend) {
  if (cache.layers.front().keys.dtype != DType::f16) co_return;
  const PendingRead read = backend.start_read(cache.length);
  const int64_t length = (co_await read()).values<std::int32_t>()[0];
  for (int index = 0; const Cache::Layer& layer : cache.layers) {
    const bool in_keys = co_await holds_infinity(backend, layer.keys, length);
    const bool in_values = co_await holds_infinity(backend, layer.values, length);
    require(!in_keys && !in_values, "the ", in_keys ? "keys" : "values", " of layer ", index++,
            " exceed 65504, the most that an f16 cache holds; set `kv` to f32 (--kv f32)");
  }
}

}  // namespace flashmoon::llm
