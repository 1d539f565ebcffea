// Gate, or with no gate Scale. A thread takes one quad.

fn sigmoid(x: vec4f) -> vec4f { return 1.0 / (1.0 + exp(min(-x, vec4f(80.0)))); }

// The built-in tanh gives NaN for large arguments on some GPUs, and loses digits near 0.
fn careful_tanh(x: vec4f) -> vec4f {
  let s = x * x;
  let series = x + x * s * (-1.0 / 3 + s * (2.0 / 15 + s * (-17.0 / 315 + s * 62.0 / 2835)));
  return select(2.0 * sigmoid(2.0 * x) - 1.0, series, abs(x) < vec4f(0.25));
}

fn run(workgroup: u32, subgroup_width: u32) {
  let t = (workgroup * THREADS + thread) / params.quads;
  let quad = (workgroup * THREADS + thread) % params.quads;
  if t >= params.rows { return; }
  let out = out_row(0u, 0u, t);
  var value = out_quad(out, quad);
  if gate_PRESENT {
    let gate = gate_quad(gate_row(0u, 0u, t), quad);
    value *= select(sigmoid(gate), activated(gate, true), GELU);
  } else {
    value *= params.factor;
    // A NaN must still be seen by whatever samples.
    let is_nan = (bitcast<vec4u>(value) & vec4u(0x7fffffffu)) > vec4u(0x7f800000u);
    if CAPPED { value = select(params.cap * careful_tanh(value / params.cap), value, is_nan); }
  }
  out_set_quad(out, quad, value);
}
