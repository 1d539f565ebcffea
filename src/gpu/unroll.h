// Unrolls WGSL loops before a compiler sees them.
//
// wgpu adds a second exit to every loop, to prove that it ends. Drivers then no longer unroll it,
// an array indexed by its counter moves from registers to memory, and a tiled kernel runs fifteen
// times slower. Unrolling here lets the kernels keep their loops.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace flashmoon::gpu {

using Constants = std::map<std::string, std::int64_t, std::less<>>;

/// Unrolls each loop of exactly the form `for (var i = 0u; i < N; i++) {`, where N is a literal or
/// one of `constants`. Its body must not `break` or `continue`.
///
/// Any other loop from 0 to a constant is an error, unless it steps by `i +=` to say that it is
/// meant to stay a loop.
std::string unroll_loops(std::string_view wgsl, const Constants& constants);

}  // namespace flashmoon::gpu
