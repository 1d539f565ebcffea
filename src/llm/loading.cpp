#include "llm/loading.h"

#include "core/message.h"
#include "llm/activations.h"
#include "llm/cache_cost.h"
#include "llm/sizing.h"

namespace flashmoon::llm {
namespace {

/// "413 MB" or "16.4 GB".
std::string in_words(int64_t bytes) {
  if (bytes < 1'000'000'000) return concat(ceil_div(bytes, 1'000'000), " MB");
  const int64_t tenths = (bytes + 50'000'000) / 100'000'000;
  return concat(tenths / 10, ".", tenths % 10, " GB");
}

/// Whether `allocate` works. A GPU may report a failure only when it is next waited for.
Async<bool> has_room_for(const Backend& backend, const auto& allocate) {
  try {
    allocate();
    co_await backend.sync();
    co_return true;
  } catch (const OutOfMemory&) {
    co_return false;
  }
}

/// Where the capacity is unknown, or has proved too hopeful, the way to find out is to try.
Async<bool> fits(int64_t bytes, const Backend& backend, bool by_trial) {
  if (bytes > backend.capacity().value_or(bytes)) co_return false;
  if (!by_trial) co_return true;
  constexpr int64_t kBufferFloats = 16 << 20;
  co_await backend.sync();
  std::vector<Operand> buffers;
  co_return co_await has_room_for(backend, [&] {
    while (4 * kBufferFloats * std::ssize(buffers) < bytes)
      buffers.push_back(backend.alloc(DType::f32, {kBufferFloats}));
  });
}

/// `tried` says that allocating failed, rather than the estimate.
Async<> refuse(const Config& config, const Checkpoint& checkpoint, Quantization quantization,
               const Backend& backend, bool tried) {
  const auto needs = [&](Quantization option) {
    return memory_needed(plan_network(config, checkpoint, option).network);
  };
  const int64_t needed = needs(quantization);
  std::string options;
  for (const DType option : {DType::q8, DType::q4}) {
    const int64_t bytes = needs(option);
    if (bytes >= needed || !co_await fits(bytes, backend, tried)) continue;
    options += concat(options.empty() ? "" : " or ", option, " (", in_words(bytes), ")");
  }
  const std::string advice =
      !options.empty() ? "it would fit with `weights` set to " + options
      : plan_network(config, checkpoint, {}).network.is_quantized()
          ? "its weights are quantized already, so it takes a smaller file"
      : quantization == DType::q4
          ? "q4 is the smallest that it can be"
          : concat("even with `weights` set to q4 it needs ", in_words(needs(DType::q4)));
  const std::string owner = backend.device() ? "the GPU" : "this process";
  const std::string supply =
      tried ? "could not get that much" : "can have " + in_words(backend.capacity().value_or(0));
  throw OutOfMemory(concat("out of memory: the model needs ", in_words(needed), ", but ", owner,
                           " ", supply, "; ", advice));
}

}  // namespace

int64_t memory_needed(const Network& planned) {
  const Config& config = planned.config;
  const int64_t tokens = std::min(kMinDefaultContext, config.max_context);
  return planned.weight_bytes() + CacheCost(config, DType::f16).of_text(tokens) +
         Activations::bytes(config, std::min(tokens, kMaxReadRows));
}

Async<> check_that_it_may_fit(const Config& config, const Checkpoint& checkpoint,
                              Quantization quantization, const Backend& backend) {
  const int64_t needed = memory_needed(plan_network(config, checkpoint, quantization).network);
  if (!co_await fits(needed, backend, false))
    co_await refuse(config, checkpoint, quantization, backend, false);
}

Async<PlacedNetwork> reserve_network(const Config& config, const Checkpoint& checkpoint,
                                     Quantization quantization,
                                     std::shared_ptr<const Backend> backend) {
  co_await check_that_it_may_fit(config, checkpoint, quantization, *backend);
  PlacedNetwork placed;
  const auto place = [&] { placed = place_network(config, checkpoint, quantization, backend); };
  if (!co_await has_room_for(*backend, place)) {
    placed = {};
    co_await refuse(config, checkpoint, quantization, *backend, true);
  }
  co_return placed;
}

Async<Network> load_network(const Config& config, const Checkpoint& checkpoint,
                            Quantization quantization, std::shared_ptr<const Backend> backend) {
  PlacedNetwork placed = co_await reserve_network(config, checkpoint, quantization, backend);
  co_await backend->fill(placed.transfers);
  co_return std::move(placed.network);
}

}  // namespace flashmoon::llm
