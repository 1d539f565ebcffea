#include "llm/cache.h"

#include <algorithm>
#include <cmath>

#include "core/message.h"
#include "llm/cache_cost.h"

namespace flashmoon::llm {
namespace {

constexpr int64_t kMaxBytesHeldTwice = 64 << 20;

/// A copy that is longer on the second axis.
Operand moved(const Backend& backend, const Operand& old, DType dtype, const Shape& shape) {
  Operand larger = backend.alloc(dtype, shape);
  for (int64_t index = 0; old.shape.rank() > 0 && index < shape[0]; ++index) {
    backend.copy(larger.slice(0, index, index + 1).slice(1, 0, old.shape[1]),
                 old.slice(0, index, index + 1));
  }
  return larger;
}

/// These return the bytes that they hold twice until the copies have run.
int64_t grow_keys(Cache::Layer& layer, const AttentionConfig& config, const Backend& backend,
                  DType kv, int64_t pages) {
  const Shape shape{config.kv_heads, pages * kPageTokens, config.head_size};
  const Shape scales{shape[0], shape[1], scale_blocks(config.head_size)};
  if (layer.keys.numbers.shape == shape) return 0;
  const int64_t held_twice = 2 * layer.keys.numbers.bytes();
  for (Cache::Side* side : {&layer.keys, &layer.values}) {
    side->numbers = moved(backend, side->numbers, kv == DType::q8 ? DType::i8 : kv, shape);
    if (kv != DType::q8) continue;
    side->scales = moved(backend, side->scales.value_or(Operand()), DType::f16, scales);
  }
  return held_twice;
}

int64_t grow_states(Operand& states, const Backend& backend, const Shape& shape) {
  if (states.shape == shape) return 0;
  const Operand old = std::exchange(states, backend.alloc(backend.activation_type(), shape));
  if (old.shape.rank() > 0) backend.copy(states.slice(0, 0, old.shape[0]), old);
  return old.bytes();
}

/// Pairs beyond the frequencies turn by nothing.
void write_rotations(const MutableTensorView& table, std::span<const double> frequencies,
                     double factor) {
  const int64_t positions = table.shape[0];
  const int64_t half = table.shape[1] / 2;
  const int64_t turning = std::ssize(frequencies);
  const Tensor turns = ops::rotation_table(frequencies, positions, factor);
  const float* from = turns.values<float>().data();
  auto* row = static_cast<float*>(table.data);
  for (int64_t position = 0; position < positions; ++position) {
    for (const float at_rest : {1.0F, 0.0F}) {
      row = std::fill_n(std::copy_n(from, turning, row), half - turning, at_rest);
      from += turning;
    }
  }
}

/// All of a model's tables have the same rows, whether or not their own frequencies change.
Tensor table_of(const Rotation& rotation, int64_t positions, std::optional<int64_t> short_text) {
  const int64_t first_part = short_text.value_or(positions);
  const int64_t rows = first_part + (short_text ? positions : 0);
  Tensor table(DType::f32, {rows, rotation.head_size});
  write_rotations(table.view().slice(0, 0, first_part), rotation.frequencies, rotation.factor);
  if (short_text) {
    write_rotations(table.view().slice(0, first_part, rows),
                    rotation.short_text ? rotation.long_frequencies : rotation.frequencies,
                    rotation.factor);
  }
  return table;
}

Async<bool> holds_infinity(const Backend& backend, const Operand& heads,
                           std::span<const Page> pages, Range positions) {
  if (heads.dtype != DType::f16) co_return false;
  const int64_t depth = heads.shape[2];
  for (int64_t head = 0; head < heads.shape[0]; ++head) {
    const PendingRead read = backend.start_read(heads.slice(0, head, head + 1));
    const Tensor wide = convert(co_await read(), DType::f32);
    for (int64_t at = positions.begin; at < positions.end; ++at) {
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

Async<> grow_pool(Cache& cache, const Network& network, DType kv, int64_t pages, int64_t annexes) {
  const Backend& backend = *network.backend;
  cache.layers.resize(network.layers.size());
  int64_t held_twice = 0;
  for (std::size_t index = 0; index < cache.layers.size(); ++index) {
    const LayerConfig& config = network.config.layers[index];
    Cache::Layer& layer = cache.layers[index];
    if (const DeltaConfig* c = config.delta()) {
      held_twice += grow_states(layer.states, backend,
                                {annexes, c->value_heads, c->key_size * c->value_size}) +
                    grow_states(layer.tails, backend, {annexes, c->taps - 1, c->channels()});
    } else if (config.remembers()) {
      const AttentionConfig& attention = *config.attention();
      held_twice += grow_keys(layer, attention, backend, kv, attention.slides ? annexes : pages);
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
  for (const Rotation& rotation : network.config.rotations) {
    cache.rotations.push_back(
        backend.upload(table_of(rotation, positions, network.config.short_text())));
  }
}

Async<Error> explain_non_finite(const Cache& cache, const Network& network,
                                const Batch::Entry& entry) {
  const Config& config = network.config;
  for (std::size_t index = 0; index < cache.layers.size(); ++index) {
    const AttentionConfig* attention = config.layers[index].attention();
    if (attention == nullptr) continue;
    const std::span<const Page> pages = attention->slides ? entry.window_pages : entry.pages;
    const int64_t first =
        attention->slides ? entry.positions.begin - config.window_left.value() : 0;
    const Range seen{std::max<int64_t>(first, 0), entry.positions.end};
    const Cache::Layer& layer = cache.layers[index];
    const bool in_keys = co_await holds_infinity(*network.backend, layer.keys.numbers, pages, seen);
    const bool in_values =
        co_await holds_infinity(*network.backend, layer.values.numbers, pages, seen);
    if (in_keys || in_values) {
      co_return Error(
          concat("the ", in_keys ? "keys" : "values", " of layer ", index,
                 " exceed 65504, the most that an f16 cache holds; set `kv` to f32 (--kv f32)"));
    }
  }
  co_return Error("the model's logits hold NaN or +inf, or no finite value");
}

}  // namespace flashmoon::llm
