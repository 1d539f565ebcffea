#include "llm/cache.h"

#include <algorithm>
#include <cmath>

#include "core/message.h"

namespace flashmoon::llm {
namespace {

constexpr int64_t kMaxBytesHeldTwice = 64 << 20;
// The numbers that share a scale. A few channels of a key are often far larger than the rest.
constexpr int64_t kScaleBlock = 32;

int64_t scale_blocks(int64_t head_size) {
  return head_size % kScaleBlock == 0 ? head_size / kScaleBlock : 1;
}

/// A copy that is longer on the second axis.
Operand moved(const Backend& backend, const Operand& old, DType dtype, const Shape& shape) {
  Operand larger = backend.alloc(dtype, shape);
  for (int64_t index = 0; old.shape.rank() > 0 && index < shape[0]; ++index) {
    backend.copy(larger.slice(0, index, index + 1).slice(1, 0, old.shape[1]),
                 old.slice(0, index, index + 1));
  }
  return larger;
}

Async<bool> holds_infinity(const Backend& backend, const Operand& heads,
                           std::span<const Page> pages, int64_t length) {
  if (heads.dtype != DType::f16) co_return false;
  const int64_t depth = heads.shape[2];
  for (int64_t head = 0; head < heads.shape[0]; ++head) {
    const PendingRead read = backend.start_read(heads.slice(0, head, head + 1));
    const Tensor wide = convert(co_await read(), DType::f32);
    for (int64_t at = 0; at < length; ++at) {
      const int64_t row = pages[at / kPageTokens] * kPageTokens + at % kPageTokens;
      const std::span<const float> numbers = wide.values<float>().subspan(row * depth, depth);
      if (std::ranges::any_of(numbers, [](float x) { return std::isinf(x); })) co_return true;
    }
  }
  co_return false;
}

}  // namespace

Operand as_pages(const Operand& rows) {
  return {rows.data,
          rows.dtype,
          {rows.shape[1] / kPageTokens, rows.shape[0], kPageTokens, rows.shape[2]},
          {kPageTokens * rows.strides[1], rows.strides[0], rows.strides[1], 1}};
}

std::optional<Operand> as_pages(const std::optional<Operand>& rows) {
  return rows ? std::optional(as_pages(*rows)) : std::nullopt;
}

int64_t cache_bytes_per_token(const Config& config, DType kv) {
  int64_t bytes = 0;
  for (const LayerConfig& layer : config.layers) {
    const int64_t depth = layer.head_size;
    bytes += 2 * layer.kv_heads *
             (kv == DType::q8 ? depth + 2 * scale_blocks(depth) : depth * size_of(kv));
  }
  return bytes;
}

Async<> grow_pool(Cache& cache, const Network& network, DType kv, int64_t pages) {
  const Backend& backend = *network.backend;
  cache.layers.resize(network.layers.size());
  int64_t held_twice = 0;
  for (std::size_t index = 0; index < cache.layers.size(); ++index) {
    const LayerConfig& config = network.config.layers[index];
    Shape shape{config.kv_heads, pages * kPageTokens, config.head_size};
    const Shape scales{shape[0], shape[1], scale_blocks(config.head_size)};
    for (Cache::Side* side : {&cache.layers[index].keys, &cache.layers[index].values}) {
      held_twice += side->numbers.bytes();
      side->numbers = moved(backend, side->numbers, kv == DType::q8 ? DType::i8 : kv, shape);
      if (kv != DType::q8) continue;
      side->scales = moved(backend, side->scales.value_or(Operand()), DType::f16, scales);
    }
    // The old buffers are freed only once the copies have run.
    if (held_twice >= kMaxBytesHeldTwice) {
      co_await backend.sync();
      held_twice = 0;
    }
  }
  co_await backend.sync();
}

void grow_slots(Cache& cache, const Network& network, int64_t slots, int64_t positions) {
  const Backend& backend = *network.backend;
  cache.tokens = moved(backend, cache.tokens, DType::i32, {slots, positions + 1});
  cache.rotations.clear();
  for (const Frequencies& each : network.config.rotations) {
    cache.rotations.push_back(
        backend.upload(ops::rotation_table(each.values, positions, each.factor)));
  }
}

Async<Error> explain_non_finite(const Cache& cache, const Backend& backend,
                                std::span<const Page> pages, int64_t length) {
  for (int index = 0; const auto& [keys, values] : cache.layers) {
    const bool in_keys = co_await holds_infinity(backend, keys.numbers, pages, length);
    const bool in_values = co_await holds_infinity(backend, values.numbers, pages, length);
    if (in_keys || in_values) {
      co_return Error(
          concat("the ", in_keys ? "keys" : "values", " of layer ", index,
                 " exceed 65504, the most that an f16 cache holds; set `kv` to f32 (--kv f32)"));
    }
    ++index;
  }
  co_return Error("the model's logits hold NaN or +inf, or no finite value");
}

}  // namespace flashmoon::llm
