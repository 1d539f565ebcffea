// What the Rust library in llguidance_crate/ does, however a build reaches it. Numbers are 32 bits,
// in the machine's order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/async.h"

namespace flashmoon::grammar::crate {

enum class Operation : std::uint8_t {
  /// Of nothing and, for each token, 4 x its size + its Role, then its bytes. Gives a vocabulary.
  index,
  /// Of a vocabulary and Lark. Gives a matcher.
  compile,
  /// Of a matcher. Gives another.
  copy,
  /// Of a matcher and a reply's tokens. Gives the bytes of a mask, or none if it does not matter.
  mask,
};

enum class Role : std::uint8_t { text, control, end };

using Object = std::shared_ptr<void>;

/// Comes before any call.
Async<> load();

/// Throws an Error if it fails.
Object call(Operation operation, const Object& subject, std::span<const std::byte> input = {});

std::vector<std::uint32_t> words_of(const Object& bytes);

}  // namespace flashmoon::grammar::crate
