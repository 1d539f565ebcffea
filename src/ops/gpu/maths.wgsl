// What several ops share.

// x / (1 + e^-y), for a y of x's sign, through e^-|y|, which cannot overflow.
fn times_sigmoid(x: vec4f, y: vec4f) -> vec4f {
  let decay = select(exp(-abs(y)), vec4f(), abs(y) > vec4f(80.0));
  return select(x, x * decay, x < vec4f()) / (1.0 + decay);
}

fn silu(x: vec4f) -> vec4f { return times_sigmoid(x, x); }

// GELU's (1 + tanh(u)) / 2 is the sigmoid of 2u. The clamp keeps the cube finite.
fn activated(x: vec4f, is_gelu: bool) -> vec4f {
  if !is_gelu { return silu(x); }
  let near = clamp(x, vec4f(-16.0), vec4f(16.0));
  return times_sigmoid(x, near * (1.59576912 + 0.0713548163 * near * near));
}

// What RMSNorm multiplies by.
fn rms_scale(squares: f32, width: u32, epsilon: f32) -> f32 {
  return inverseSqrt(squares / f32(width) + epsilon);
}
