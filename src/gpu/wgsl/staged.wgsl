// Moves blocks of the tensor NAME, of NAME_ROWS x NAME_OCTETS, into `halves` at NAME_START. It takes
// two steps, so that the next block's loads wait while this one is multiplied. In each round a
// thread moves one octet. The kernel defines `NAME_place(task, first, row, octet)`: the start of
// the tensor's row, and the octet in it, for that place in the block that begins at `first`.

var<private> NAME_fetched: array<NAME_Fetched, NAME_ROUNDS>;
// With NAME_IS_SCALED: what each round's values are multiplied by, and the extremes of their octets'
// magnitudes before that. Zero is not counted as the least.
var<private> NAME_factors: array<f32, NAME_ROUNDS>;
var<private> NAME_largest: array<f32, NAME_ROUNDS>;
var<private> NAME_least: f32 = 0x1p127f;

// Spare threads repeat the last row.
fn NAME_block_row(round: u32) -> u32 {
  return min((round * THREADS + thread) / NAME_OCTETS, NAME_ROWS - 1u);
}
fn NAME_block_octet(round: u32) -> u32 { return (round * THREADS + thread) % NAME_OCTETS; }

fn NAME_fetch_block(task: Task, first: u32) {
  for (var round = 0u; round < NAME_ROUNDS; round++) {
    let place = NAME_place(task, first, NAME_block_row(round), NAME_block_octet(round));
    NAME_fetched[round] = NAME_fetch(place.x, min(place.y, (params.NAME.width - 1u) / 8u));
  }
}

fn NAME_stage_block() {
  for (var round = 0u; round < NAME_ROUNDS; round++) {
    let octet = NAME_narrowed(NAME_fetched[round], NAME_factors[round]);
    if NAME_IS_SCALED {
      NAME_largest[round] = max(NAME_largest[round], octet.magnitude);
      NAME_least = select(NAME_least, min(NAME_least, octet.magnitude), octet.magnitude > 0.0);
    }
    if round * THREADS + thread < NAME_ROWS * NAME_OCTETS {
      let row = NAME_START + NAME_block_row(round) * NAME_PITCH;
      set_halves(row + 2u * NAME_block_octet(round), octet);
    }
  }
}
