// The matrix NAME, in the bands of core/quantized.h, whose Packing the constants repeat. Each vec4u
// is a word of four rows, or 16 bits of eight. A row is known by its index.
@group(0) @binding(SLOT) var<storage, read> NAME_data: array<vec4u>;

const NAME_BITS = CODE_BITS;
const NAME_HAS_OFFSET = OFFSET_LEVELS;
const NAME_IS_LISTED = LISTED_LEVELS;
const NAME_SPAN = SPAN_TILES;

const NAME_LOW = select(4u, 8u, NAME_BITS == 8u);
const NAME_HIGH = NAME_BITS - NAME_LOW;
const NAME_HAS_FACTORS = NAME_SPAN > 1u;
const NAME_HEAD_SIZE = select(2u, 4u, NAME_HAS_OFFSET);
const NAME_TILE_SIZE = 4u * NAME_BITS + select(0u, 2u, NAME_HAS_FACTORS);

const NAME_LEVEL_BITS = select(NAME_BITS, 8u, NAME_IS_LISTED);
const NAME_RANGE = f32(1u << NAME_LEVEL_BITS);
// What NAME_pair_bits adds to each level.
const NAME_EXCESS = NAME_RANGE * select(1.5, 1.0, NAME_HAS_OFFSET);

fn NAME_row(a: u32, b: u32, c: u32) -> u32 { return c; }

fn NAME_head_at(row: u32, block: u32) -> u32 {
  return params.NAME.first + row / 16u * params.NAME.strides.z +
         block / NAME_SPAN * (NAME_HEAD_SIZE + NAME_SPAN * NAME_TILE_SIZE);
}

fn NAME_word_at(row: u32, block: u32, word: u32) -> u32 {
  return NAME_head_at(row, block) + NAME_HEAD_SIZE + block % NAME_SPAN * NAME_TILE_SIZE + 4u * word;
}

// Where a plane has this quad of a block, for the four rows that this one is among.
fn NAME_low_at(row: u32, block: u32, quad: u32) -> u32 {
  return NAME_word_at(row, block, quad * NAME_LOW / 8u) + row % 16u / 4u;
}

fn NAME_high_at(row: u32, block: u32, quad: u32) -> u32 {
  return NAME_word_at(row, block, NAME_LOW + quad * NAME_HIGH / 8u) + row % 16u / 4u;
}

// Where an octet's quads lie in a word of the high plane.
fn NAME_high_shift(octet: u32) -> u32 { return 2u * octet * NAME_HIGH % 8u; }

// The scale and the offset of an octet's levels. The head and the factors are in the low bits.
fn NAME_scaling(head: u32, factors: u32, octet: u32) -> vec2f {
  var scaling = unpack2x16float(head);
  if NAME_HAS_OFFSET {
    if NAME_HAS_FACTORS { scaling *= vec2f(vec2u(factors, factors >> 8u) & vec2u(0xffu)); }
    return scaling;
  }
  if NAME_HAS_FACTORS { scaling.x *= f32(i32(factors << (24u - octet % 4u / 2u * 8u)) >> 24u); }
  return vec2f(scaling.x, 0.0);
}

// Two neighbouring levels of an octet, which is faster than converting integers one by one. Moved
// to the top of an f16's mantissa, under the exponent of 2^NAME_LEVEL_BITS, each is a float that
// exceeds it by a constant. `low` is the word with the pair, and `high` starts at the octet.
fn NAME_pair_bits(low: u32, high: u32, pair: u32) -> u32 {
  const top = 10u - NAME_LEVEL_BITS;
  const exponents = ((15u + NAME_LEVEL_BITS) << 10u) * 0x10001u;
  let place = pair % 2u * 8u + pair / 2u * NAME_LOW % 8u;
  if NAME_IS_LISTED {
    let both = listed_level(low >> place) | (listed_level(low >> (place + 16u)) << 16u);
    return (both << top) | exponents;
  }
  var bits = moved_pair(low, place, NAME_LOW, top) | exponents;
  if NAME_HIGH > 0u {
    bits |= moved_pair(high, pair % 2u * 8u + pair / 2u * NAME_HIGH, NAME_HIGH, top + 4u);
  }
  return bits;
}

// One row's words for an octet: those of its two quads, or of both and of the high plane; then the
// one with its head, and the one with its factors.
fn NAME_fetch_words(row: u32, octet: u32) -> vec4u {
  let block = octet / 4u;
  let quad = octet % 4u * 2u;
  var words = vec4u();
  words.x = NAME_data[NAME_low_at(row, block, quad)][row % 4u];
  if NAME_LOW == 8u { words.y = NAME_data[NAME_low_at(row, block, quad) + 4u][row % 4u]; }
  if NAME_HIGH > 0u { words.y = NAME_data[NAME_high_at(row, block, quad)][row % 4u]; }
  let head = row % 16u * NAME_HEAD_SIZE / 4u;
  words.z = NAME_data[NAME_head_at(row, block) + head / 4u][head % 4u];
  if NAME_HAS_FACTORS {
    words.w = NAME_data[NAME_word_at(row, block, NAME_BITS) + row % 16u / 8u][row % 8u / 2u];
  }
  return words;
}

fn NAME_scaling_in(words: vec4u, row: u32, octet: u32) -> vec2f {
  let shift = row % 2u * 16u;
  return NAME_scaling(words.z >> select(shift, 0u, NAME_HAS_OFFSET), words.w >> shift, octet);
}

// The f16 bits of the octet's first or second quad.
fn NAME_quad_bits(words: vec4u, octet: u32, second: u32) -> vec2u {
  let low = select(words.x, words.y, NAME_LOW == 8u && second == 1u);
  let high = words.y >> NAME_high_shift(octet);
  return vec2u(NAME_pair_bits(low, high, 2u * second), NAME_pair_bits(low, high, 2u * second + 1u));
}

fn NAME_quad(row: u32, quad: u32) -> vec4f {
  let words = NAME_fetch_words(row, quad / 2u);
  let scaling = NAME_scaling_in(words, row, quad / 2u);
  let levels = f16_widen(NAME_quad_bits(words, quad / 2u, quad % 2u)) - NAME_EXCESS;
  return fma(levels, scaling.xxxx, scaling.yyyy);
}

// 16 bits for each of four rows, in the low bits.
fn NAME_four_halves(at: u32, row: u32) -> vec4u {
  let eight = NAME_data[at + row % 16u / 8u];
  return select(eight.xy, eight.zw, row % 8u >= 4u).xxyy >> vec4u(0u, 16u, 0u, 16u);
}

// The products with x of an octet of each of four rows, from a multiple of four.
fn NAME_dots(row: u32, octet: u32, x: mat2x4f) -> vec4f {
  let block = octet / 4u;
  let quad = octet % 4u * 2u;
  var high = vec4u();
  if NAME_HIGH > 0u {
    high = NAME_data[NAME_high_at(row, block, quad)] >> vec4u(NAME_high_shift(octet));
  }
  let sum = dot(x[0] + x[1], vec4f(1.0));
  var sums = vec4f(-NAME_EXCESS * sum);
  for (var pair = 0u; pair < 4u; pair++) {
    let low = NAME_data[NAME_low_at(row, block, quad) + pair / 2u * NAME_LOW / 8u * 4u];
    for (var i = 0u; i < 4u; i++) {
      let levels = unpack2x16float(NAME_pair_bits(low[i], high[i], pair));
      sums[i] = fma(levels.x, x[pair / 2u][pair % 2u * 2u], sums[i]);
      sums[i] = fma(levels.y, x[pair / 2u][pair % 2u * 2u + 1u], sums[i]);
    }
  }
  var heads = vec4u();
  var factors = vec4u();
  if NAME_HAS_OFFSET {
    heads = NAME_data[NAME_head_at(row, block) + row % 16u / 4u];
  } else {
    heads = NAME_four_halves(NAME_head_at(row, block), row);
  }
  if NAME_HAS_FACTORS { factors = NAME_four_halves(NAME_word_at(row, block, NAME_BITS), row); }
  for (var i = 0u; i < 4u; i++) {
    let scaling = NAME_scaling(heads[i], factors[i], octet);
    sums[i] *= scaling.x;
    if NAME_HAS_OFFSET { sums[i] = fma(scaling.y, sum, sums[i]); }
  }
  return sums;
}
