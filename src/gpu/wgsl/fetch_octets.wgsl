// NAME_octet in two steps: a load that nothing waits for, and then the arithmetic.
alias NAME_Fetched = vec4u;
fn NAME_fetch(row: u32, octet: u32) -> vec4u { return NAME_data[row + octet]; }
fn NAME_unpack(words: vec4u) -> mat2x4f {
  return mat2x4f(TYPE_widen(words.xy), TYPE_widen(words.zw));
}
// A float type has no scales.
fn NAME_times(words: vec4u, scale: f32) -> vec4u { return words; }
