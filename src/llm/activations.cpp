#include "llm/activations.h"

#include <algorithm>
#include <numeric>

namespace flashmoon::llm {
namespace {

/// In the order of the members. `inner` also takes the projection for the second embedding.
std::array<int64_t, 7> activation_widths(const Config& config) {
  const auto most = [&](const auto& width_of) {
    return std::invoke(width_of, std::ranges::max(config.layers, {}, width_of));
  };
  const int64_t layer_inputs = config.layer_inputs ? config.layer_inputs->width() : 0;
  return {config.hidden,
          most(&LayerConfig::mixer_inputs),
          most(&LayerConfig::mixer_outputs),
          most(&LayerConfig::mixer_outputs),
          std::max(most(&LayerConfig::intermediate), layer_inputs),
          config.norms_results ? config.hidden : 0,
          layer_inputs};
}

}  // namespace

Activations::Activations(const Network& network, int64_t rows) {
  const std::array members{&x, &projected, &queries, &mixed, &inner, &result, &layer_inputs};
  for (std::size_t index = 0; const int64_t width : activation_widths(network.config)) {
    if (width > 0) *members[index] = alloc_rows(network, rows, width);
    ++index;
  }
}

int64_t Activations::widest(const Config& config) {
  return std::ranges::max(activation_widths(config));
}

int64_t Activations::bytes(const Config& config, int64_t rows) {
  const auto widths = activation_widths(config);
  return 4 * rows * std::reduce(widths.begin(), widths.end());
}

Operand alloc_rows(const Network& network, int64_t rows, int64_t width) {
  return network.backend->alloc(network.backend->activation_type(), {rows, width});
}

}  // namespace flashmoon::llm
