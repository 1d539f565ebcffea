#include "llm/sizing.h"

#include <algorithm>

#include "core/message.h"
#include "core/precision.h"
#include "cpu/matrix_units.h"
#include "gpu/matrix_units.h"
#include "llm/activations.h"
#include "llm/cache_cost.h"
#include "os/os.h"

namespace flashmoon::llm {
namespace {

constexpr int64_t kMostAddressable = 1 << 29;
// A CPU's GEMM is near its peak from here on.
constexpr int64_t kShortChunk = 64;

// Each row of a draft saves a recurrent state.
constexpr int64_t kRecurrentDraftRows = 8;
// A sequence pins the state that it works in, and those at the ends of up to three pages.
constexpr int64_t kStatesInSlot = 4;
// The places that a text is taken up from: a shared start, its prompt's end, and its own.
constexpr int64_t kPlacesKeptForSlot = 3;

Precision resolve_precision(const std::optional<gpu::Device>& device,
                            const EngineOptions& options) {
  const Precision precision = for_data(options.precision, options.kv != DType::f32);
  const bool is_fast =
      device ? gpu::wants_matrix_units(*device, precision) : precision != Precision::exact;
  return is_fast ? Precision::fast : Precision::exact;
}

/// Each layer's keys are one buffer, and a head of them, like the rotations, is one binding.
int64_t most_tokens_on(const gpu::Limits& limits, const Config& config, DType kv) {
  int64_t most = kMostAddressable;
  for (const LayerConfig& layer : config.layers) {
    const AttentionConfig* attention = layer.attention();
    if (attention == nullptr || !layer.remembers()) continue;
    const int64_t row_bytes = attention->kv_width() * (kv == DType::q8 ? 1 : size_of(kv));
    const int64_t rotated = gpu::rows_per_binding(limits, 4 * attention->head_size);
    most = std::min(
        {most, limits.buffer_bytes / row_bytes, rotated - config.short_text().value_or(0)});
  }
  return round_down(most, kPageTokens);
}

/// WebGPU does not tell how much memory a GPU has, so it gets a share that most can spare.
int64_t cache_budget(const Network& network) {
  const int64_t spare = (os::usable_memory_bytes() - network.weight_bytes()) / 4;
  const std::optional<gpu::Device> device = network.backend->device();
  if (device && device->info().kind == gpu::AdapterKind::discrete) return int64_t{2} << 30;
  return device ? std::min(spare, int64_t{2} << 30) : spare;
}

void size_cache(Sizing& sizing, const Network& network, const EngineOptions& options) {
  const Config& config = network.config;
  const std::optional<gpu::Device> device = network.backend->device();
  const int64_t fitting =
      device ? most_tokens_on(device->limits(), config, options.kv) : kMostAddressable;
  const auto check_fits = [&](std::string_view name, int64_t tokens) {
    require(tokens <= fitting, name, " of ", tokens, " tokens is more than ",
            device ? "this GPU's buffers hold" : "can be addressed", ": the most is ", fitting);
  };
  const CacheCost cost(config, options.kv);
  const auto affordable = [&](int64_t texts) {
    return std::min(std::max(round_down(cost.tokens_within(cache_budget(network), texts), 1024),
                             kMinDefaultContext),
                    fitting);
  };
  require(
      options.cache_tokens == 0 || options.cache_tokens >= std::max<int64_t>(options.context, 2),
      "a cache of ", options.cache_tokens, " tokens cannot hold a context of ",
      std::max<int64_t>(options.context, 2));
  const bool is_given = options.cache_tokens > 0;
  const int64_t pool = is_given ? options.cache_tokens : affordable(options.max_sequences);
  sizing.context = options.context != 0
                       ? options.context
                       : std::min(is_given ? pool : affordable(1), config.max_context);
  require(sizing.context >= 2 && sizing.context <= config.max_context, "a context of ",
          sizing.context, " tokens is outside this model's range of 2 to ", config.max_context);
  check_fits("a context", sizing.context);
  check_fits("a cache", pool);
  const int64_t each = ceil_div(sizing.context, kPageTokens);
  sizing.pages = std::max(ceil_div(pool, kPageTokens), each);
  if (!is_given) sizing.pages = std::min(sizing.pages, each * options.max_sequences);
}

/// A layer's states are one binding, which may limit the slots.
void size_states(Sizing& sizing, const Network& network) {
  sizing.draft_rows = kRecurrentDraftRows;
  // Beside those: the drafts of two steps, and the marks in a chunk.
  const int64_t passing = 2 * kRecurrentDraftRows + kMaxReadRows / kPageTokens;
  sizing.annexes = passing + (kStatesInSlot + kPlacesKeptForSlot) * sizing.slots;
  const std::optional<gpu::Device> device = network.backend->device();
  if (!device) return;
  const DeltaConfig& c = *std::ranges::find_if(network.config.layers, &LayerConfig::delta)->delta();
  const int64_t bytes = 4 * std::max(c.key_size * c.output_width(), (c.taps - 1) * c.channels());
  sizing.annexes = std::min(sizing.annexes, gpu::rows_per_binding(device->limits(), bytes));
  sizing.slots = std::min(sizing.slots, (sizing.annexes - passing) / kStatesInSlot);
  require(sizing.slots > 0, "this GPU binds ", sizing.annexes, " of the model's states of ", bytes,
          " bytes, but a sequence needs ", passing + kStatesInSlot);
}

void size_annexes(Sizing& sizing, const Network& network, bool keeps_to_budget) {
  const Config& config = network.config;
  sizing.window_left = config.window_left;
  sizing.is_recurrent = config.is_recurrent();
  sizing.short_text = config.short_text();
  const CacheCost cost(config, sizing.kv);
  if (cost.annex == 0) return;
  sizing.annexes = sizing.pages;
  if (sizing.is_recurrent && keeps_to_budget) {
    // Most of the time, a sequence has two states.
    sizing.slots = std::clamp<int64_t>(cache_budget(network) / (2 * cost.annex), 1, sizing.slots);
  }
  if (sizing.is_recurrent) size_states(sizing, network);
  const int64_t for_place = cost.annexes_to_resume + (sizing.window_left ? 2 : 0);
  const int64_t affordable = cache_budget(network) / 2 / (for_place * cost.annex);
  sizing.kept_annexes =
      for_place * std::clamp<int64_t>(affordable, 1, kPlacesKeptForSlot * sizing.slots);
}

}  // namespace

Sizing size_for(const Network& network, const EngineOptions& options) {
  require(options.kv == DType::f16 || options.kv == DType::f32 || options.kv == DType::q8,
          "the KV cache is f16, f32 or q8, not ", options.kv);
  require(options.max_sequences >= 1 && options.max_sequences <= kMaxChoices, "max_sequences is ",
          options.max_sequences, ", but must be from 1 to ", kMaxChoices);
  const std::optional<gpu::Device> device = network.backend->device();
  Sizing sizing{options.kv, resolve_precision(device, options)};
  size_cache(sizing, network, options);

  const auto rows_of = [&](int64_t words, int64_t most) {
    if (!device) return most;
    return std::clamp<int64_t>(device->limits().binding_bytes / (4 * words), 1, most);
  };
  const int64_t widest = Activations::widest(network.config);
  const bool is_quick = device || cpu::uses_matrix_units(sizing.precision);
  sizing.read_rows = rows_of(widest, is_quick ? kMaxReadRows : kMaxReadRows / 2);
  sizing.read_rows_beside_writers =
      std::min(sizing.read_rows, device ? kMaxReadRows : (is_quick ? 4 : 1) * kShortChunk);
  sizing.write_rows =
      rows_of(std::max(widest, round_up(network.config.vocabulary, 32)), kMaxChoices);
  const int64_t slot_words = std::max(sizing.context + kPageTokens, 2 * ops::kMaxBiases);
  sizing.slots = rows_of(slot_words, std::min<int64_t>(options.max_sequences, sizing.write_rows));
  size_annexes(sizing, network, options.cache_tokens == 0);
  return sizing;
}

EngineOptions alone(const SequenceOptions& options) {
  return {options.kv, options.context, options.precision, options.speculate, 0, 1};
}

Sizing size_for_check(const Network& network, SequenceOptions options, int64_t tokens) {
  options.context = 2;
  Sizing sizing = size_for(network, alone(options));
  sizing.context = tokens;
  sizing.pages = sizing.annexes = ceil_div(tokens, kPageTokens);
  return sizing;
}

}  // namespace flashmoon::llm
