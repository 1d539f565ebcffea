// The statistics of matrix_backward.wgsl. Where the rows are its columns, they are fetched a tile
// ahead as the operands are, and staged.

const STATISTIC_WORDS = PLANES * TILE_COLUMNS;

var<workgroup> staged_statistics: array<u32, STATISTIC_WORDS>;
var<private> fetched_statistics: array<u32, STATISTIC_ROUNDS>;

// Spare threads repeat the first.
fn statistic_word(round: u32) -> u32 { return (round * THREADS + thread) % STATISTIC_WORDS; }

fn fetch_statistics(task: Task, tile: ColumnTile) {
  for (var round = 0u; round < STATISTIC_ROUNDS; round++) {
    let word = statistic_word(round);
    fetched_statistics[round] =
        statistic_bits(task, word / TILE_COLUMNS, tile.first + word % TILE_COLUMNS);
  }
}

fn stage_statistics() {
  for (var round = 0u; round < STATISTIC_ROUNDS; round++) {
    if round * THREADS + thread < STATISTIC_WORDS {
      staged_statistics[statistic_word(round)] = fetched_statistics[round];
    }
  }
}

// For this thread's columns, or else for one line.
fn plane_bits(task: Task, plane: u32, rows: vec4u) -> vec4u {
  if !BY_KEYS { return vec4u(statistic_bits(task, plane, rows.x)); }
  let first = plane * TILE_COLUMNS + 4u * lane_quad();
  return vec4u(staged_statistics[first], staged_statistics[first + 1u],
               staged_statistics[first + 2u], staged_statistics[first + 3u]);
}
