// For a build without Rust.
#include "grammar/crate.h"

namespace flashmoon::grammar::crate {

Async<> load() {
  fail(
      "a schema or a forced tool call needs a grammar, which only a build with the CMake option "
      "FLASHMOON_RUST has");
  co_return;
}

Object call(Operation /*operation*/, const Object& /*subject*/,
            std::span<const std::byte> /*input*/) {
  return {};
}

std::vector<std::uint32_t> words_of(const Object& /*bytes*/) { return {}; }

}  // namespace flashmoon::grammar::crate
