// NAME_octet in two steps: a load that nothing waits for, and then the arithmetic.
alias NAME_Fetched = vec4u;
fn NAME_fetch(row: u32, octet: u32) -> vec4u { return NAME_data[row + octet]; }

fn NAME_narrowed(words: vec4u, factor: f32) -> Narrowed {
  if NAME_IS_SCALED {
    return narrowed(mat2x4f(TYPE_widen(words.xy), TYPE_widen(words.zw)), factor);
  }
  return Narrowed(bitcast<Halves>(words.xy), bitcast<Halves>(words.zw), 0.0);
}
// A float type has no scales.
fn NAME_times(words: vec4u, scale: f32) -> vec4u { return words; }
