// A workgroup's tile of a matrix product, TILE_ROWS x TILE_COLUMNS.
//
// A team shares rows, and its lanes divide the columns. Each thread holds ROW_BLOCKS x
// COLUMN_BLOCKS blocks of 4 x 4 results in registers; a block's columns are vectors of four rows.
// At 8 x 8, four loads from workgroup memory feed 64 multiply-adds; a smaller tile waits on loads.
// The operands pass through workgroup memory STEPS of the summed axis at a time, so it does not
// grow with that axis.
//
// The kernel defines `Task`, and `row_side_quad` and `column_side_quad` to fetch its operands.

const ROW_QUADS = TEAMS * ROW_BLOCKS;
const COLUMN_QUADS = LANES * COLUMN_BLOCKS;
const TILE_ROWS = 4u * ROW_QUADS;
const TILE_COLUMNS = 4u * COLUMN_QUADS;
const STEP_QUADS = STEPS / 4u;

alias Tile = array<array<mat4x4f, COLUMN_BLOCKS>, ROW_BLOCKS>;

var<workgroup> row_side: array<array<vec4f, ROW_QUADS + 1u>, STEPS>;
var<workgroup> column_side: array<array<vec4f, COLUMN_QUADS + 1u>, STEPS>;

// Where element i of a quad of the summed axis is kept. With this order and the odd pitches,
// neighbouring threads write to different banks.
fn step_of(quad: u32, i: u32) -> u32 { return i * STEP_QUADS + quad % STEP_QUADS; }

fn row_quad(block: u32) -> u32 { return block * TEAMS + team_index(); }
fn column_quad(block: u32) -> u32 { return block * LANES + lane_index(); }

fn multiply_step(tile: ptr<function, Tile>, step: u32) {
  for (var r = 0u; r < ROW_BLOCKS; r++) {
    let rows = row_side[step][row_quad(r)];
    for (var c = 0u; c < COLUMN_BLOCKS; c++) {
      let columns = column_side[step][column_quad(c)];
      let sum = (*tile)[r][c];
      (*tile)[r][c] = mat4x4f(fma(rows, columns.xxxx, sum[0]), fma(rows, columns.yyyy, sum[1]),
                              fma(rows, columns.zzzz, sum[2]), fma(rows, columns.wwww, sum[3]));
    }
  }
}

// tile += row_sideᵀ · column_side
fn multiply(tile: ptr<function, Tile>) {
  workgroupBarrier();
  for (var first = 0u; first < STEPS; first += UNROLLED_STEPS) {
    for (var i = 0u; i < UNROLLED_STEPS; i++) { multiply_step(tile, first + i); }
  }
  workgroupBarrier();
}

// The block that this thread stages in a round.
fn place(round: u32) -> u32 { return (round * THREADS + thread) / STEP_QUADS; }

// Both sides are staged in blocks of four rows by one quad, transposed on the way. All loads are
// issued before the first store, so that they wait side by side.
fn stage(task: Task, first_column: u32, quad: u32, factor: f32) {
  var rows = array<mat4x4f, ROW_ROUNDS>();
  var columns = array<mat4x4f, COLUMN_ROUNDS>();
  for (var round = 0u; round < ROW_ROUNDS; round++) {
    if place(round) < ROW_QUADS {
      for (var i = 0u; i < 4u; i++) {
        rows[round][i] = row_side_quad(task, 4u * place(round) + i, quad);
      }
    }
  }
  for (var round = 0u; round < COLUMN_ROUNDS; round++) {
    if place(round) < COLUMN_QUADS {
      for (var i = 0u; i < 4u; i++) {
        columns[round][i] = column_side_quad(task, first_column + 4u * place(round) + i, quad);
      }
    }
  }
  for (var round = 0u; round < ROW_ROUNDS; round++) {
    if place(round) < ROW_QUADS {
      let block = transpose(rows[round]);
      for (var i = 0u; i < 4u; i++) { row_side[step_of(thread, i)][place(round)] = block[i]; }
    }
  }
  for (var round = 0u; round < COLUMN_ROUNDS; round++) {
    if place(round) < COLUMN_QUADS {
      let block = factor * transpose(columns[round]);
      for (var i = 0u; i < 4u; i++) { column_side[step_of(thread, i)][place(round)] = block[i]; }
    }
  }
}

// tile += factor · the dot products of the two sides' rows, each `quads` long.
fn multiply_rows(tile: ptr<function, Tile>, task: Task, first_column: u32, quads: u32, factor: f32) {
  for (var first = 0u; first < quads; first += STEP_QUADS) {
    // Quads past the end repeat the last one, and count 0 times.
    let quad = first + thread % STEP_QUADS;
    let real = quads % STEP_QUADS == 0u || quad < quads;
    stage(task, first_column, select(quads - 1u, quad, real), select(0.0, factor, real));
    multiply(tile);
  }
}
