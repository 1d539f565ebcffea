// Scores, and the rows that they belong to.
//
// WGSL has no infinity. A hidden key scores HIDDEN, the lowest f32; real scores and running maxima
// are at least FLOOR, the next one up. The gap is 2e31, so a hidden key weighs exactly 0.

const HIDDEN = -0x1.fffffep127f;
const FLOOR = -0x1.fffffcp127f;
const EXPONENT_BITS = 0x7f800000u;
const NAN_BITS = 0x7fc00000u;
const LOG2_E = 1.4426950408889634;
const FOUR = vec4u(0u, 1u, 2u, 3u);

// e^difference. Subtracting before scaling by log2(e) keeps the largest scores from overflowing.
fn weights_of(difference: vec4f) -> vec4f {
  return select(exp(difference), vec4f(), difference < vec4f(-80.0));
}

// A logit that may be -inf, from its bits.
fn logit_of(bits: u32) -> f32 {
  return select(max(bitcast<f32>(bits), FLOOR), HIDDEN, bits == MINUS_INFINITY_BITS);
}

// Packed row r of a KV head is query r / GROUP of this query head.
fn head_of(kv_head: u32, row: u32) -> u32 { return kv_head * GROUP + row % GROUP; }
