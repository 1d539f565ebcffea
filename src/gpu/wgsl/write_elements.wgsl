// The output NAME, with any strides and alignment. Several threads may each own part of a word.
@group(0) @binding(SLOT) var<storage, read_write> NAME_data: array<atomic<u32>>;

fn NAME_bits(row: u32, column: u32) -> u32 {
  let index = row + column * params.NAME.strides.w;
  let shift = (index % TYPE_PER_WORD) * (32u / TYPE_PER_WORD);
  return TYPE_unpack(atomicLoad(&NAME_data[index / TYPE_PER_WORD]) >> shift);
}

fn NAME_set_bits(row: u32, column: u32, bits: u32) {
  let index = row + column * params.NAME.strides.w;
  if TYPE_PER_WORD == 1u {
    atomicStore(&NAME_data[index], TYPE_pack(bits));
  } else {
    const bits_each = 32u / TYPE_PER_WORD;
    let shift = (index % TYPE_PER_WORD) * bits_each;
    atomicAnd(&NAME_data[index / TYPE_PER_WORD], ~((0xffffffffu >> (32u - bits_each)) << shift));
    atomicOr(&NAME_data[index / TYPE_PER_WORD], TYPE_pack(bits) << shift);
  }
}

// What reading gives after `NAME_set_bits`.
fn NAME_as_stored(bits: u32) -> u32 { return TYPE_unpack(TYPE_pack(bits)); }

// Drops what lies past the row's end.
fn NAME_set_quad(row: u32, quad: u32, values: vec4f) {
  for (var i = 0u; i < 4u; i++) {
    if 4u * quad + i < params.NAME.width {
      NAME_set_bits(row, 4u * quad + i, bitcast<u32>(values[i]));
    }
  }
}
