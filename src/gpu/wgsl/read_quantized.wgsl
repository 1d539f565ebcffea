// The matrix NAME, in the tiles of core/quantized.h. Each vec4u is a word of four rows, and a tile
// is 4 · BITS of them, then two with the sixteen scales. A row is known by its index.
@group(0) @binding(SLOT) var<storage, read> NAME_data: array<vec4u>;

const NAME_PER_WORD = 32u / BITS;

fn NAME_row(a: u32, b: u32, c: u32) -> u32 { return c; }

fn NAME_tile(row: u32, column: u32) -> u32 {
  return params.NAME.first + row / 16u * params.NAME.strides.z + column / 32u * (4u * BITS + 2u);
}

// Where the words that hold this column are, for the four rows that this one is among.
fn NAME_words(row: u32, column: u32) -> u32 {
  return NAME_tile(row, column) + column % 32u / NAME_PER_WORD * 4u + row % 16u / 4u;
}

fn NAME_scales(row: u32, column: u32) -> vec4f {
  let eight = NAME_data[NAME_tile(row, column) + 4u * BITS + row % 16u / 8u];
  return f16_widen(select(eight.xy, eight.zw, row % 8u >= 4u));
}

// The quad at the bottom of a word.
fn NAME_integers(word: u32) -> vec4f {
  let on_top = vec4u(word) << (32u - BITS - vec4u(0u, 16u, BITS, 16u + BITS));
  return vec4f(bitcast<vec4i>(on_top) >> vec4u(32u - BITS));
}

fn NAME_quad(row: u32, quad: u32) -> vec4f {
  let word = NAME_data[NAME_words(row, 4u * quad)][row % 4u];
  let place = 4u * quad % NAME_PER_WORD / 2u * BITS;
  return NAME_integers(word >> place) * NAME_scales(row, 4u * quad)[row % 4u];
}

// What NAME_pair_bits adds to each value.
const NAME_EXCESS = f32(3u << (BITS - 1u));

// Two neighbouring values of each word, which is faster than converting integers one by one. Moved
// to the top of an f16's mantissa, with its sign bit flipped and under the exponent of 2^BITS, each
// is a float that exceeds it by a constant.
fn NAME_pair_bits(words: vec4u, pair: u32) -> vec4u {
  const top = 10u - BITS;
  let place = pair * BITS;
  let moved = (words << vec4u(top - min(place, top))) >> vec4u(place - min(place, top));
  return (moved & vec4u((((1u << BITS) - 1u) << top) * 0x10001u)) ^
         vec4u((((15u + BITS) << 10u) | 0x200u) * 0x10001u);
}

fn NAME_pairs(words: vec4u, pair: u32) -> mat2x4f {
  let halves = NAME_pair_bits(words, pair);
  return transpose(mat4x2f(unpack2x16float(halves.x), unpack2x16float(halves.y),
                           unpack2x16float(halves.z), unpack2x16float(halves.w)));
}

// The products with x of an octet of each of four rows, from a multiple of four.
fn NAME_dots(row: u32, octet: u32, x: mat2x4f) -> vec4f {
  var sums = vec4f(-NAME_EXCESS * dot(x[0] + x[1], vec4f(1.0)));
  for (var pair = 0u; pair < 4u; pair++) {
    let words = NAME_data[NAME_words(row, 8u * octet) + 2u * pair / NAME_PER_WORD * 4u];
    let values = NAME_pairs(words, pair % (NAME_PER_WORD / 2u));
    sums = fma(values[0], vec4f(x[pair / 2u][pair % 2u * 2u]), sums);
    sums = fma(values[1], vec4f(x[pair / 2u][pair % 2u * 2u + 1u]), sums);
  }
  return sums * NAME_scales(row, 8u * octet);
}
