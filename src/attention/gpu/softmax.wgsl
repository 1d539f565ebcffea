// The state of an online softmax, and how a row's result is written.
//
// WGSL has no infinity. A hidden key scores HIDDEN, the lowest f32; real scores and running maxima
// are at least FLOOR, the next one up. The gap is 2e31, so a hidden key weighs exactly 0.

const HIDDEN = -0x1.fffffep127f;
const FLOOR = -0x1.fffffcp127f;
const EXPONENT_BITS = 0x7f800000u;
const NAN_BITS = 0x7fc00000u;

// e^difference. Subtracting before scaling by log2(e) keeps the largest scores from overflowing.
fn weights_of(difference: vec4f) -> vec4f {
  return select(exp(difference), vec4f(), difference < vec4f(-80.0));
}

// A logit that may be -inf, from its bits.
fn logit_of(bits: u32) -> f32 {
  return select(max(bitcast<f32>(bits), FLOOR), HIDDEN, bits == MINUS_INFINITY_BITS);
}

// Some keys' share of four output columns: values and sum are weighted by e^(score - max).
struct Partial {
  values: vec4f,
  max: f32,
  sum: f32,
}

const NOTHING = Partial(vec4f(), FLOOR, 0.0);

fn merged(a: Partial, b: Partial) -> Partial {
  let top = max(a.max, b.max);
  let keep = weights_of(vec4f(a.max, b.max, top, top) - top);
  return Partial(a.values * keep.x + b.values * keep.y, top, a.sum * keep.x + b.sum * keep.y);
}

// Packed row r of a KV head is query r / GROUP of this query head.
fn head_of(kv_head: u32, row: u32) -> u32 { return kv_head * GROUP + row % GROUP; }

// Adds the sink, divides by the sum, and writes a quad of out and the row's lse.
fn finish(batch: u32, kv_head: u32, row: u32, quad: u32, keys: Partial) {
  let head = head_of(kv_head, row);
  var total = keys;
  // A sink that is NaN or +inf makes its head NaN. WGSL promises that only through bits.
  var nan_bits = 0u;
  if sinks_PRESENT {
    let sink = sinks_bits(sinks_row(0u, 0u, 0u), head);
    total = merged(total, Partial(vec4f(), logit_of(sink), 1.0));
    let is_finite = (sink & EXPONENT_BITS) != EXPONENT_BITS;
    nan_bits = select(NAN_BITS, 0u, is_finite || sink == MINUS_INFINITY_BITS);
  }
  let divisor = select(total.sum, 1.0, total.sum == 0.0);
  let values = bitcast<vec4f>(bitcast<vec4u>(total.values / divisor) | vec4u(nan_bits));
  out_set_quad(out_row(batch, head, row / GROUP), quad, select(values, vec4f(), keys.sum == 0.0));
  if lse_PRESENT && quad == 0u {
    let bits = bitcast<u32>(total.max + log(divisor));
    lse_set_bits(lse_row(0u, batch, head), row / GROUP,
                 select(bits, MINUS_INFINITY_BITS, total.sum == 0.0) | nan_bits);
  }
}
