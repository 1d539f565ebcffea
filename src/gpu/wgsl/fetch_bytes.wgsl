// The i8 input NAME, whose rows are whole, aligned octets, with the functions of fetch_octets.wgsl.
@group(0) @binding(SLOT) var<storage, read> NAME_data: array<vec2u>;

fn NAME_octet(row: u32, octet: u32) -> mat2x4f {
  let words = NAME_data[row + octet];
  return mat2x4f(i8_widen(words.x), i8_widen(words.y));
}

struct NAME_Fetched {
  words: vec2u,
  scale: f32,
}

fn NAME_fetch(row: u32, octet: u32) -> NAME_Fetched {
  return NAME_Fetched(NAME_data[row + octet], 1.0);
}

fn NAME_times(fetched: NAME_Fetched, scale: f32) -> NAME_Fetched {
  return NAME_Fetched(fetched.words, scale);
}

// The bytes / 128. With its sign bit flipped, at the bottom of an f16 of 8, a byte exceeds that by 9.
fn NAME_fractions(word: u32) -> Halves {
  let flipped = word ^ 0x80808080u;
  let pairs = (vec2u(flipped, flipped >> 8u) & vec2u(0x00ff00ffu)) | vec2u(0x48004800u);
  return bitcast<Halves>(pairs).xzyw - 9.0;
}

fn NAME_narrowed(fetched: NAME_Fetched, factor: f32) -> Narrowed {
  let full = 128.0 * fetched.scale;
  let scaled = f16(full * factor);
  return Narrowed(NAME_fractions(fetched.words.x) * scaled, NAME_fractions(fetched.words.y) * scaled,
                  abs(full));
}
