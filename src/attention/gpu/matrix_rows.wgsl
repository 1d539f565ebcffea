// A subgroup's rows of attention, on matrix units (see matrices.wgsl).
//
// It keeps their queries and outputs in matrices. Their scores pass through `floats`, where ROW_LANES
// threads share a row, and return through `halves` as weights. Arrays of matrices are indexed by
// plain loop counters alone: even a `min` of constants makes NVIDIA's compiler move them to memory.

const KEY_QUADS = TILE_KEYS / 4u;
const SUBGROUP_ROWS = ROW_MATRICES * SIDE;
const TILE_ROWS = THREADS / SUBGROUP * SUBGROUP_ROWS;

// The pitches keep neighbouring rows in different banks.
const SCORE_PITCH = KEY_QUADS + 2u;
const WEIGHT_PITCH = KEY_QUADS + 2u;
const k_START = TILE_ROWS * WEIGHT_PITCH;
const v_START = k_START + TILE_KEYS * k_PITCH;
const HALVES = v_START + TILE_KEYS * v_PITCH;
const FLOATS = TILE_ROWS * SCORE_PITCH;

alias Queries = array<array<Left, DEPTH_MATRICES>, ROW_MATRICES>;
alias Weights = array<array<Left, KEY_MATRICES>, ROW_MATRICES>;
alias Outputs = array<array<Sums, VALUE_MATRICES>, ROW_MATRICES>;
alias RowValues = array<f32, LANE_ROWS>;

// The rows and quads of a tile that are this thread's, and where a subgroup's matrices are.
fn row_lane() -> u32 { return subgroup_lane() % ROW_LANES; }
fn own_row(r: u32) -> u32 { return matrix_row(0u) + (r * SUBGROUP + subgroup_lane()) / ROW_LANES; }
fn own_quad(i: u32) -> u32 { return i * ROW_LANES + row_lane(); }
fn own_floats(r: u32, i: u32) -> u32 { return own_row(r) * SCORE_PITCH + own_quad(i); }
fn own_halves(r: u32, i: u32) -> u32 { return own_row(r) * WEIGHT_PITCH + own_quad(i); }
fn matrix_row(r: u32) -> u32 { return subgroup_index() * SUBGROUP_ROWS + r * SIDE; }
fn score_matrix(r: u32, j: u32) -> u32 { return matrix_row(r) * SCORE_PITCH + j * SIDE_QUADS; }
fn weight_matrix(r: u32, j: u32) -> u32 { return matrix_row(r) * WEIGHT_PITCH + j * SIDE_QUADS; }

fn across_row(operation: bool, own: f32) -> f32 {
  var total = own;
  for (var bit = 0u; bit < ROW_LANE_BITS; bit++) {
    let other = subgroupShuffleXor(total, 1u << bit);
    total = select(total + other, max(total, other), operation);
  }
  return total;
}

// Zeros past the row's end, where the keys repeat their last octet. The load waits for no branch.
fn query_octet(task: Task, r: u32, octet: u32) -> mat2x4f {
  let last = (params.q.width - 1u) / 8u;
  let values = q_octet(query_start(task, task.first_row + own_row(r)), min(octet, last));
  return mat2x4f(select(values[0], vec4f(), octet > last), select(values[1], vec4f(), octet > last));
}

// Scales each row to fit f16, and gives the factors that undo that.
fn load_queries(task: Task, queries: ptr<function, Queries>) -> RowValues {
  var octets = array<array<array<mat2x4f, LANE_OCTETS>, DEPTH_PARTS>, LANE_ROWS>();
  var factors = RowValues();
  var inverses = RowValues();
  for (var r = 0u; r < LANE_ROWS; r++) {
    var largest = 0.0;
    for (var part = 0u; part < DEPTH_PARTS; part++) {
      for (var i = 0u; i < LANE_OCTETS; i++) {
        octets[r][part][i] = query_octet(task, r, part * KEY_QUADS / 2u + own_quad(i));
        largest = max(largest, magnitude_of(octets[r][part][i]));
      }
    }
    var scaling = vec2f(1.0);
    if q_IS_SCALED { scaling = scaling_for(across_row(MAX, largest), 14u); }
    factors[r] = scaling.x;
    inverses[r] = scaling.y;
  }
  for (var part = 0u; part < DEPTH_PARTS; part++) {
    for (var r = 0u; r < LANE_ROWS; r++) {
      for (var i = 0u; i < LANE_OCTETS; i++) {
        set_halves(own_row(r) * WEIGHT_PITCH + 2u * own_quad(i),
                   narrowed(octets[r][part][i], factors[r]));
      }
    }
    subgroup_barrier();
    for (var d = 0u; d < DEPTH_MATRICES; d++) {
      if d / KEY_MATRICES == part {
        for (var r = 0u; r < ROW_MATRICES; r++) {
          (*queries)[r][d] = load_left(weight_matrix(r, d % KEY_MATRICES), WEIGHT_PITCH);
        }
      }
    }
    subgroup_barrier();
  }
  return inverses;
}

fn store_scores(queries: ptr<function, Queries>) {
  var scores = array<array<Sums, KEY_MATRICES>, ROW_MATRICES>();
  for (var d = 0u; d < DEPTH_MATRICES; d++) {
    for (var j = 0u; j < KEY_MATRICES; j++) {
      let keys = load_right_transposed(k_START + j * SIDE * k_PITCH + d * SIDE_QUADS, k_PITCH);
      for (var r = 0u; r < ROW_MATRICES; r++) {
        scores[r][j] = multiply_add((*queries)[r][d], keys, scores[r][j]);
      }
    }
  }
  for (var j = 0u; j < KEY_MATRICES; j++) {
    for (var r = 0u; r < ROW_MATRICES; r++) {
      store_sums(scores[r][j], score_matrix(r, j), SCORE_PITCH);
    }
  }
}

fn load_weights(weights: ptr<function, Weights>) {
  for (var j = 0u; j < KEY_MATRICES; j++) {
    for (var r = 0u; r < ROW_MATRICES; r++) {
      (*weights)[r][j] = load_left(weight_matrix(r, j), WEIGHT_PITCH);
    }
  }
}

fn add_values(outputs: ptr<function, Outputs>, weights: ptr<function, Weights>) {
  for (var j = 0u; j < KEY_MATRICES; j++) {
    for (var d = 0u; d < VALUE_MATRICES; d++) {
      let values = load_right(v_START + j * SIDE * v_PITCH + d * SIDE_QUADS, v_PITCH);
      for (var r = 0u; r < ROW_MATRICES; r++) {
        (*outputs)[r][d] = multiply_add((*weights)[r][j], values, (*outputs)[r][d]);
      }
    }
  }
}

// `floats` has room for TILE_KEYS of the outputs' columns at a time.
fn store_outputs(outputs: ptr<function, Outputs>, part: u32) {
  for (var d = 0u; d < VALUE_MATRICES; d++) {
    if d / KEY_MATRICES == part {
      for (var r = 0u; r < ROW_MATRICES; r++) {
        store_sums((*outputs)[r][d], score_matrix(r, d % KEY_MATRICES), SCORE_PITCH);
      }
    }
  }
  subgroup_barrier();
}

fn rescale_if_any(is_needed: bool, outputs: ptr<function, Outputs>, keep: RowValues) {
  if !any_in_subgroup(is_needed) { return; }
  for (var part = 0u; part < VALUE_PARTS; part++) {
    store_outputs(outputs, part);
    for (var r = 0u; r < LANE_ROWS; r++) {
      for (var i = 0u; i < LANE_QUADS; i++) { floats[own_floats(r, i)] *= keep[r]; }
    }
    subgroup_barrier();
    for (var d = 0u; d < VALUE_MATRICES; d++) {
      if d / KEY_MATRICES == part {
        for (var r = 0u; r < ROW_MATRICES; r++) {
          (*outputs)[r][d] = load_sums(score_matrix(r, d % KEY_MATRICES), SCORE_PITCH);
        }
      }
    }
    subgroup_barrier();
  }
}
