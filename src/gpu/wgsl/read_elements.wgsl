// The input NAME, with any strides and alignment, in a binding of words.wgsl.
fn NAME_bits(row: u32, column: u32) -> u32 {
  let index = row + column * params.NAME.strides.w;
  let shift = (index % TYPE_PER_WORD) * (32u / TYPE_PER_WORD);
  return TYPE_unpack(words_SLOT[index / TYPE_PER_WORD] >> shift);
}
