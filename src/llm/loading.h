// Loads a network if it fits, and otherwise says what would.
#pragma once

#include "llm/network.h"

namespace flashmoon::llm {

/// The least that running takes: the weights, a short cache, and a prompt's activations.
int64_t memory_needed(const Network& planned);

/// It reads nothing, so that a model is refused before its files download. It passes on a backend
/// whose capacity is unknown.
Async<> check_that_it_may_fit(const Config& config, const Checkpoint& checkpoint,
                              Quantization quantization, const Backend& backend);

/// Takes the memory for the weights, and reads none of them.
Async<PlacedNetwork> reserve_network(const Config& config, const Checkpoint& checkpoint,
                                     Quantization quantization,
                                     std::shared_ptr<const Backend> backend);

Async<Network> load_network(const Config& config, const Checkpoint& checkpoint,
                            Quantization quantization, std::shared_ptr<const Backend> backend);

}  // namespace flashmoon::llm
