// The functions of fetch_octets.wgsl, beside read_quantized.wgsl.
struct NAME_Fetched {
  words: vec4u,
  row: u32,
  octet: u32,
}

fn NAME_fetch(row: u32, octet: u32) -> NAME_Fetched {
  return NAME_Fetched(NAME_fetch_words(row, octet), row % 2u, octet % 4u);
}

// Levels are taken less the middle of their range, so that rounding the scale moves them least.
fn NAME_halves(fetched: NAME_Fetched, second: u32, scaled: vec2<f16>) -> Halves {
  let bits = NAME_quad_bits(fetched.words, fetched.octet, second);
  let levels = bitcast<Halves>(bits) - f16(1.5 * NAME_RANGE);
  if NAME_HAS_OFFSET { return fma(levels, scaled.xxxx, scaled.yyyy); }
  return levels * scaled.x;
}

fn NAME_narrowed(fetched: NAME_Fetched, factor: f32) -> Narrowed {
  var scaling = NAME_scaling_in(fetched.words, fetched.row, fetched.octet);
  if NAME_HAS_OFFSET { scaling.y = fma(scaling.x, 0.5 * NAME_RANGE, scaling.y); }
  let scaled = vec2<f16>(scaling * factor);
  return Narrowed(NAME_halves(fetched, 0u, scaled), NAME_halves(fetched, 1u, scaled),
                  abs(scaling.x) * 0.5 * NAME_RANGE + abs(scaling.y));
}
