// The input NAME, with any strides and alignment, in a binding of words.wgsl.
fn NAME_bits(row: u32, column: u32) -> u32 { return NAME_unpack(NAME_fetch_word(row, column)); }

// The same in two steps. They pass the element's word, and its place in that.
fn NAME_fetch_word(row: u32, column: u32) -> vec2u {
  let index = row + column * params.NAME.strides.w;
  return vec2u(words_SLOT[index / TYPE_PER_WORD], (index % TYPE_PER_WORD) * (32u / TYPE_PER_WORD));
}

fn NAME_unpack(fetched: vec2u) -> u32 { return TYPE_unpack(fetched.x >> fetched.y); }
