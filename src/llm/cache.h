// Sizing and growing a sequence's cache, and telling when it has overflowed.
#pragma once

#include "llm/decoder.h"
#include "ops/operand.h"

namespace flashmoon::llm {

inline constexpr int64_t kMinDefaultContext = 2048;

/// `exact` or `fast`.
Precision resolve_precision(const Network& network, const SequenceOptions& options);

/// The context that `options` ask for, or one that suits the memory at hand. Throws if the model or
/// the device cannot hold it.
int64_t resolve_context(const Network& network, const SequenceOptions& options);

/// Moves the cache, which may be empty, to room for `positions`, keeping what it holds. It goes a
/// few layers at a time, so that little is held twice. If it throws, the layers that did move still
/// hold their contents, and it can be called again.
Async<> grow(Cache& cache, const Network& network, DType kv, int64_t positions);

/// Throws if an f16 cache has overflowed within its length.
Async<> refuse_overflow(const Cache& cache, const Backend& backend);

/// The result of `work`. If that meets logits that are not finite, the cache is searched for why.
template <class T>
Async<T> naming_overflow(Async<T> work, const Cache& cache, const Backend& backend) {
  try {
    co_return co_await work;
  } catch (const ops::NonFiniteLogits&) {  // NOLINT(bugprone-empty-catch): a handler cannot wait.
  }
  co_await refuse_overflow(cache, backend);
  throw ops::NonFiniteLogits();
}

}  // namespace flashmoon::llm
