// The functions of fetch_octets.wgsl, beside read_quantized.wgsl. They pass the two words with an
// octet's quads, which in q4 are one word, then the word with its scale, and that scale's place.
alias NAME_Fetched = vec4u;

fn NAME_fetch(row: u32, octet: u32) -> vec4u {
  let words = NAME_words(row, 8u * octet);
  let scales = NAME_tile(row, 8u * octet) + 4u * BITS + row % 16u / 8u;
  return vec4u(NAME_data[words][row % 4u], NAME_data[words + 4u / NAME_PER_WORD * 4u][row % 4u],
               NAME_data[scales][row % 8u / 2u], row % 2u * 16u);
}

fn NAME_unpack(fetched: vec4u) -> mat2x4f {
  let second = fetched.y >> (4u % NAME_PER_WORD / 2u * BITS);
  let scale = unpack2x16float(fetched.z >> fetched.w).x;
  return mat2x4f(NAME_integers(fetched.x), NAME_integers(second)) * scale;
}
