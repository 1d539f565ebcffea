// Brings values of any size into f16's range, by powers of two, which lose no digit.

fn magnitude_of(values: mat2x4f) -> f32 {
  let four = max(abs(values[0]), abs(values[1]));
  return max(max(four.x, four.y), max(four.z, four.w));
}

// The factor that takes `magnitude` to between 2^exponent and twice that, and its reciprocal.
fn scaling_for(magnitude: f32, exponent: u32) -> vec2f {
  let biased = select(clamp(bitcast<u32>(magnitude) >> 23u, 16u, 254u), 127u, magnitude == 0.0);
  return bitcast<vec2f>(vec2u(254u + exponent - biased, biased - exponent) << vec2u(23u));
}
