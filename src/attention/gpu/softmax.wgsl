// The state of an online softmax, and how a row's result is written.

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
