// Sizing and growing a sequence's cache.
#pragma once

#include "llm/decoder.h"

namespace flashmoon::llm {

inline constexpr int64_t kMinDefaultContext = 2048;

/// The context that `options` ask for, or one that suits the memory at hand. Throws if the model or
/// the device cannot hold it.
int64_t resolve_context(const Network& network, const SequenceOptions& options);

/// Moves the cache, which may be empty, to room for `positions`, keeping what it holds. It goes a
/// few layers at a time, so that little is held twice. If it throws, the layers that did move still
/// hold their contents, and it can be called again.
Async<> grow(Cache& cache, const Network& network, DType kv, int64_t positions);

}  // namespace flashmoon::llm
