// Which of its keys in a tile a thread of matrix_rows.wgsl weighs, as `key_bits` tells it. Reading the
// mask itself takes longer than all the rest of a tile, since neighbouring threads have different rows.

// For one row, from the thread's first key on.
alias Sight = array<u32, SIGHT_WORDS>;
alias Sights = array<Sight, LANE_ROWS>;
alias FetchedSights = array<array<vec2u, SIGHT_WORDS>, LANE_ROWS>;

fn sight_key(tile: KeyTile, word: u32) -> u32 { return tile.first + 4u * row_lane() + 32u * word; }

fn fetch_sights(task: Task, tile: KeyTile) -> FetchedSights {
  var fetched = FetchedSights();
  if !HAS_KEY_BITS { return fetched; }
  for (var r = 0u; r < LANE_ROWS; r++) {
    for (var word = 0u; word < SIGHT_WORDS; word++) {
      fetched[r][word] = fetch_key_bits(task, task.first_row + own_row(r), sight_key(tile, word));
    }
  }
  return fetched;
}

fn sights_of(task: Task, tile: KeyTile, fetched: FetchedSights) -> Sights {
  var sights = Sights();
  for (var r = 0u; r < LANE_ROWS; r++) {
    for (var word = 0u; word < SIGHT_WORDS; word++) {
      sights[r][word] = key_bits(task, sight_key(tile, word), fetched[r][word]);
    }
  }
  return sights;
}

// For the thread's quad i.
fn is_seen(sight: Sight, i: u32) -> vec4<bool> {
  let key = 4u * ROW_LANES * i;
  let bits = vec4u(sight[key / 32u]) & (vec4u(1u, 2u, 4u, 8u) << vec4u(key % 32u));
  return (bits != vec4u()) | vec4(!HAS_KEY_BITS);
}

// Whether the row has no key here, nor any soon after.
fn is_blind(sight: Sight) -> bool {
  var bits = 0u;
  for (var word = 0u; word < SIGHT_WORDS; word++) { bits |= sight[word]; }
  return HAS_KEY_BITS & (bits == 0u);
}
