// A subgroup's lines of the backward pass, on matrix units (see matrices.wgsl).
//
// A tile's products pass through `floats`, and return through `halves` as derivatives. In between,
// a thread has one quad of columns, in LANE_LINES lines.

const COLUMN_QUADS = TILE_COLUMNS / 4u;
const SUBGROUP_LINES = LINE_MATRICES * SIDE;
const TILE_LINES = THREADS / SUBGROUP * SUBGROUP_LINES;

// The pitches, and runs of this many lines for each thread, keep threads in different banks.
const LINE_RUN = min(COLUMN_QUADS / 2u, LANE_LINES);
const FLOAT_PITCH = COLUMN_QUADS + 2u;
// A line has its dscores, and then any weights.
const HALF_PITCH = select(1u, 2u, BY_KEYS) * COLUMN_QUADS + 2u;
const other_START = TILE_LINES * HALF_PITCH;
const other_values_START = other_START + TILE_COLUMNS * other_PITCH;
const HALVES = other_values_START + TILE_COLUMNS * other_values_PITCH;
const FLOATS = TILE_LINES * FLOAT_PITCH;

alias Products = array<array<Sums, COLUMN_MATRICES>, LINE_MATRICES>;
alias LaneQuads = array<vec4f, LANE_LINES>;

fn matrix_line(r: u32) -> u32 { return subgroup_index() * SUBGROUP_LINES + r * SIDE; }
fn float_matrix(r: u32, j: u32) -> u32 { return matrix_line(r) * FLOAT_PITCH + j * SIDE_QUADS; }
fn half_matrix(r: u32, j: u32) -> u32 { return matrix_line(r) * HALF_PITCH + j * SIDE_QUADS; }

fn lane_quad() -> u32 { return subgroup_lane() % COLUMN_QUADS; }
fn lane_line(i: u32) -> u32 {
  let run = i / LINE_RUN * (SUBGROUP / COLUMN_QUADS) + subgroup_lane() / COLUMN_QUADS;
  return matrix_line(0u) + run * LINE_RUN + i % LINE_RUN;
}

// Of the matrices that have just been stored.
fn load_lane_quads() -> LaneQuads {
  subgroup_barrier();
  var quads = LaneQuads();
  for (var i = 0u; i < LANE_LINES; i++) {
    quads[i] = floats[lane_line(i) * FLOAT_PITCH + lane_quad()];
  }
  return quads;
}

fn unpacked(products: ptr<function, Products>) -> LaneQuads {
  for (var r = 0u; r < LINE_MATRICES; r++) {
    for (var j = 0u; j < COLUMN_MATRICES; j++) {
      store_sums((*products)[r][j], float_matrix(r, j), FLOAT_PITCH);
    }
  }
  return load_lane_quads();
}
