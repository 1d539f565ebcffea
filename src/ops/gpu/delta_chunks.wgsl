// What the three dispatches of a chunked GatedDelta share. A sequence's rows go in chunks of CHUNK.
//
// Row t of `prepared` has, in quads:
// - the convolved q, k and v, with q and k scaled to their lengths;
// - for each key head, the products of the chunk's keys with this row's k, and with its q;
// - for each value head, `shares_of` the row, then the state that it saves and its sequence.
// After the rows come TAIL more for each sequence: the tail that it loaded.

const FIRST_OVERLAP = FIRST_VALUE + VALUE_HEADS * VALUE_QUADS;
const FIRST_NOTE = FIRST_OVERLAP + 2u * KEY_HEADS;

fn first_row_of(sequence: u32) -> u32 {
  let offset = offsets_bits(offsets_row(0u, 0u, 0u), sequence);
  return min(select(sequence, offset, offsets_PRESENT), params.rows);
}

fn loaded_tail_row(sequence: u32, j: u32) -> u32 {
  return prepared_row(0u, 0u, params.rows + sequence * TAIL + j);
}
