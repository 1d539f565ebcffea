// The functions of fetch_octets.wgsl, beside read_quantized.wgsl. They pass the two words with an
// octet's quads, which in q4 are one word, then the word with its scale, and that scale's place.
alias NAME_Fetched = vec4u;

fn NAME_fetch(row: u32, octet: u32) -> vec4u {
  let words = NAME_words(row, 8u * octet);
  let scales = NAME_tile(row, 8u * octet) + 4u * BITS + row % 16u / 8u;
  return vec4u(NAME_data[words][row % 4u], NAME_data[words + 4u / NAME_PER_WORD * 4u][row % 4u],
               NAME_data[scales][row % 8u / 2u], row % 2u * 16u);
}

// The quad at this pair of a word, and the next.
fn NAME_halves(word: u32, pair: u32) -> Halves {
  let bits = vec2u(NAME_pair_bits(vec4u(word), pair).x, NAME_pair_bits(vec4u(word), pair + 1u).x);
  return bitcast<Halves>(bits) - f16(NAME_EXCESS);
}

fn NAME_narrowed(fetched: vec4u, factor: f32) -> Narrowed {
  let scale = unpack2x16float(fetched.z >> fetched.w).x;
  let scaled = f16(scale * factor);
  return Narrowed(NAME_halves(fetched.x, 0u) * scaled,
                  NAME_halves(fetched.y, 4u % NAME_PER_WORD / 2u) * scaled,
                  abs(scale) * f32(1u << (BITS - 1u)));
}
