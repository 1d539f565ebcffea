// What limits a reply's tokens, such as a grammar.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "flashmoon/tokenizer.h"

namespace flashmoon::llm {

/// `mask` comes with a set bit for each token: bit t % 32 of word t / 32. This clears those of the
/// tokens that may not follow `reply`. It is called by one thread at a time, beside those of other
/// jobs, and what it throws ends only its own job.
///
/// A reply may go on with a draft or past its end, and the next call may take those tokens back.
/// After a token that was not allowed, the mask does not matter.
using Constraint = std::function<void(std::span<const Token> reply, std::span<std::uint32_t> mask)>;

#ifdef __wasm__
/// A grammar is a module of its own there, which the pool's workers cannot reach.
inline constexpr bool kConstraintsChangeThreads = false;
#else
inline constexpr bool kConstraintsChangeThreads = true;
#endif

}  // namespace flashmoon::llm
