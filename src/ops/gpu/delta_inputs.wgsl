// What GatedDelta makes of a row's inputs. Channels are counted in quads.

const FIRST_KEY = KEY_HEADS * KEY_QUADS;
const QUERY_LENGTH = 1.0 / sqrt(f32(4u * KEY_QUADS));

// Squared lengths to the factors that make them 1, with the kLengthEpsilon of recurrent.h.
fn unit_scale(squares: vec4f) -> vec4f { return inverseSqrt(squares + 1e-6); }

// e^x for x <= 0. Near 0 it is a series, since a slow decay would compound the bias of a GPU's exp.
fn faded(x: f32) -> f32 {
  let series = 1.0 + x * (1.0 + x * (1.0 / 2.0 + x * (1.0 / 6.0 + x / 24.0)));
  return select(select(exp(x), 0.0, x < -80.0), series, x > -1.0 / 16.0);
}

// log(1 + e^x). A GPU's log has too few digits near 1, so this sums the series of atanh.
fn softplus(x: f32) -> f32 {
  let small = faded(-abs(x));
  let z = small / (2.0 + small);
  var series = 0.0;
  for (var n = 0u; n < 7u; n++) { series = series * z * z + 2.0 / f32(13u - 2u * n); }
  return max(x, 0.0) + z * series;
}

// The share of a value head's state that row t keeps, and the share of its error that it writes.
fn shares_of(t: u32, head: u32) -> vec2f {
  let a = bitcast<f32>(a_bits(a_row(0u, 0u, t), head));
  let b = bitcast<f32>(b_bits(b_row(0u, 0u, t), head));
  let rate = bitcast<f32>(decay_bits(decay_row(0u, 0u, 0u), head));
  let bias = bitcast<f32>(decay_bits(decay_row(0u, 0u, 1u), head));
  let odds = faded(-abs(b));
  return vec2f(faded(rate * softplus(a + bias)), select(1.0, odds, b < 0.0) / (1.0 + odds));
}
