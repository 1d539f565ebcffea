// Finds the tensors that a model's config calls for, as transformers would.
#pragma once

#include "llm/checkpoint.h"
#include "llm/config.h"

namespace flashmoon::llm {

inline constexpr const char* kAdapterConfig = "adapter_config.json";
/// What to do about an adapter.
inline constexpr const char* kMergeIt =
    "Merge it into its base model with PEFT's merge_and_unload, then call save_pretrained";

/// A stored head that differs from the embedding wins over the config, whose `tied_embeddings` is
/// then cleared. Finding that out is all that tensors are read for.
Async<Checkpoint> open_safetensors(const Sources& files, Config& config,
                                   const Warn& warn = ignore_warning);

}  // namespace flashmoon::llm
