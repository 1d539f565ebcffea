// What every tensor of read_quantized.wgsl shares.

// In each half of a word, takes `bits` bits from one place to another, and clears the rest.
fn moved_pair(word: u32, place: u32, bits: u32, goal: u32) -> u32 {
  let moved = (word << (goal - min(place, goal))) >> (place - min(place, goal));
  return moved & ((((1u << bits) - 1u) << goal) * 0x10001u);
}

// The entry of kListedLevels for the code in the low four bits.
fn listed_level(code: u32) -> u32 {
  const list = vec4u(LIST);
  let eight = select(list.xy, list.zw, (code & 8u) != 0u);
  return (select(eight.x, eight.y, (code & 4u) != 0u) >> (code % 4u * 8u)) & 0xffu;
}
