// Attention for many rows, on matrix units (see matrices.wgsl).
//
// A workgroup takes TILE_ROWS rows through their keys, TILE_KEYS at a time, which it stages for all
// its subgroups. Each subgroup keeps its own rows' queries and outputs in matrices. Its scores pass
// through `floats`, where ROW_LANES threads share a row, and return through `halves` as weights.
//
// The outputs can only be rescaled through `floats` too. So the softmax measures scores not from
// their maximum but from a level near it, which moves only if a weight would leave f16's range.

const KEY_QUADS = TILE_KEYS / 4u;
const SUBGROUP_ROWS = ROW_MATRICES * SIDE;
const TILE_ROWS = THREADS / SUBGROUP * SUBGROUP_ROWS;

// The pitches keep neighbouring rows in different banks.
const SCORE_PITCH = KEY_QUADS + 1u;
const WEIGHT_PITCH = KEY_QUADS + 2u;
const k_START = TILE_ROWS * WEIGHT_PITCH;
const v_START = k_START + TILE_KEYS * k_PITCH;
const HALVES = v_START + TILE_KEYS * v_PITCH;
const FLOATS = TILE_ROWS * SCORE_PITCH;

// A new level gives the best score the weight 2^7, and weights stay under 2^15.
const LEVEL_DEPTH = 4.85;
const LEVEL_REACH = 10.39;

alias Queries = array<array<Left, DEPTH_MATRICES>, ROW_MATRICES>;
alias Outputs = array<array<Sums, VALUE_MATRICES>, ROW_MATRICES>;
alias RowValues = array<f32, LANE_ROWS>;

// The online softmax of one of a thread's rows. The sums are of its own keys.
struct Softmax {
  level: f32,
  sum: f32,
  // Of the weights as rounded, which is what the outputs must be divided by.
  rounded_sum: f32,
}

// The rows and quads of a tile that are this thread's, and where a subgroup's matrices are.
const LANE_STEP = SUBGROUP / ROW_LANES;
fn own_row(r: u32) -> u32 { return matrix_row(0u) + r * LANE_STEP + subgroup_lane() % LANE_STEP; }
fn own_quad(i: u32) -> u32 { return subgroup_lane() / LANE_STEP * LANE_QUADS + i; }
fn matrix_row(r: u32) -> u32 { return subgroup_index() * SUBGROUP_ROWS + r * SIDE; }
fn score_matrix(r: u32, j: u32) -> u32 { return matrix_row(r) * SCORE_PITCH + j * SIDE_QUADS; }
fn weight_matrix(r: u32, j: u32) -> u32 { return matrix_row(r) * WEIGHT_PITCH + j * SIDE_QUADS; }

fn across_row(operation: bool, own: f32) -> f32 {
  var total = own;
  for (var bit = 0u; bit < ROW_LANE_BITS; bit++) {
    let other = subgroupShuffleXor(total, LANE_STEP << bit);
    total = select(total + other, max(total, other), operation);
  }
  return total;
}

fn k_place(task: Task, first_key: u32, key: u32, octet: u32) -> vec2u {
  return vec2u(key_start(task, key_place(task, first_key + key)), octet);
}

fn v_place(task: Task, first_key: u32, key: u32, octet: u32) -> vec2u {
  return vec2u(value_start(task, key_place(task, first_key + key)), octet);
}

fn fetch_blocks(task: Task, first_key: u32) {
  k_fetch_block(task, first_key);
  v_fetch_block(task, first_key);
  for (var round = 0u; round < k_ROUNDS; round++) {
    let place = key_place(task, first_key + k_block_row(round));
    k_fetched[round] = k_times(k_fetched[round], key_scale(task, place, 2u * k_block_octet(round)));
  }
  for (var round = 0u; round < v_ROUNDS; round++) {
    let place = key_place(task, first_key + v_block_row(round));
    v_fetched[round] = v_times(v_fetched[round], value_scale(task, place, 2u * v_block_octet(round)));
  }
}

// Zeros past the row's end, where the keys repeat their last octet.
fn query_octet(task: Task, r: u32, octet: u32) -> mat2x4f {
  let start = query_start(task, task.first_row + own_row(r));
  if 8u * octet >= params.q.width { return mat2x4f(); }
  return q_octet(start, octet);
}

// Scales each row to fit f16, and gives the factors that undo that.
fn load_queries(task: Task, queries: ptr<function, Queries>) -> RowValues {
  var factors = RowValues();
  var inverses = RowValues();
  for (var r = 0u; r < LANE_ROWS; r++) {
    var scaling = vec2f(1.0);
    if q_IS_SCALED {
      var largest = 0.0;
      for (var octet = subgroup_lane() / LANE_STEP; octet < k_OCTETS; octet += ROW_LANES) {
        largest = max(largest, magnitude_of(query_octet(task, r, octet)));
      }
      scaling = scaling_for(across_row(MAX, largest), 14u);
    }
    factors[r] = scaling.x;
    inverses[r] = scaling.y;
  }
  for (var part = 0u; part < DEPTH_PARTS; part++) {
    for (var r = 0u; r < LANE_ROWS; r++) {
      for (var i = 0u; i < LANE_QUADS; i += 2u) {
        let values = query_octet(task, r, (part * KEY_QUADS + own_quad(i)) / 2u);
        set_halves(own_row(r) * WEIGHT_PITCH + own_quad(i), values * factors[r]);
      }
    }
    subgroup_barrier();
    for (var j = 0u; j < KEY_MATRICES; j++) {
      let d = part * KEY_MATRICES + j;
      if d < DEPTH_MATRICES {
        for (var r = 0u; r < ROW_MATRICES; r++) {
          (*queries)[r][d % DEPTH_MATRICES] = load_left(weight_matrix(r, j), WEIGHT_PITCH);
        }
      }
    }
    subgroup_barrier();
  }
  return inverses;
}

fn store_scores(queries: ptr<function, Queries>) {
  for (var j = 0u; j < KEY_MATRICES; j++) {
    var scores = array<Sums, ROW_MATRICES>();
    for (var d = 0u; d < DEPTH_MATRICES; d++) {
      let keys = load_right_transposed(k_START + j * SIDE * k_PITCH + d * SIDE_QUADS, k_PITCH);
      for (var r = 0u; r < ROW_MATRICES; r++) {
        scores[r] = multiply_add((*queries)[r][d], keys, scores[r]);
      }
    }
    for (var r = 0u; r < ROW_MATRICES; r++) {
      store_sums(scores[r], score_matrix(r, j), SCORE_PITCH);
    }
  }
}

// Turns a row's products into weights, and gives what its outputs so far must be multiplied by.
fn weigh(task: Task, tile: KeyTile, r: u32, scale: f32, softmax: ptr<function, Softmax>) -> f32 {
  let row = own_row(r);
  var scores = array<vec4f, LANE_QUADS>();
  for (var i = 0u; i < LANE_QUADS; i++) {
    scores[i] = scale * floats[row * SCORE_PITCH + own_quad(i)];
  }
  if needs_adjusting(task, tile) {
    for (var i = 0u; i < LANE_QUADS; i++) {
      let keys = tile.first + 4u * own_quad(i) + vec4u(0u, 1u, 2u, 3u);
      scores[i] = adjusted(task, scores[i], vec4u(task.first_row + row), keys);
    }
  }
  var tops = vec4f(FLOOR);
  for (var i = 0u; i < LANE_QUADS; i++) { tops = max(tops, scores[i]); }
  let best = across_row(MAX, max(max(tops.x, tops.y), max(tops.z, tops.w)));

  var level = (*softmax).level;
  var keep = 1.0;
  if best - level > LEVEL_REACH {
    keep = weights_of(vec4f(level - (best - LEVEL_DEPTH))).x;
    level = best - LEVEL_DEPTH;
  }
  var sums = vec4f();
  var rounded_sums = vec4f();
  for (var i = 0u; i < LANE_QUADS; i++) {
    let weights = weights_of(scores[i] - level);
    let rounded = Halves(weights);
    halves[row * WEIGHT_PITCH + own_quad(i)] = rounded;
    sums += weights;
    rounded_sums += vec4f(rounded);
  }
  *softmax = Softmax(level, (*softmax).sum * keep + dot(sums, vec4f(1.0)),
                     (*softmax).rounded_sum * keep + dot(rounded_sums, vec4f(1.0)));
  return keep;
}

// `floats` has room for TILE_KEYS of the outputs' columns at a time.
fn store_outputs(outputs: ptr<function, Outputs>, part: u32) {
  for (var j = 0u; j < KEY_MATRICES; j++) {
    for (var r = 0u; r < ROW_MATRICES; r++) {
      let column = min(part * KEY_MATRICES + j, VALUE_MATRICES - 1u);
      store_sums((*outputs)[r][column], score_matrix(r, j), SCORE_PITCH);
    }
  }
  subgroup_barrier();
}

fn rescale_if_any(is_needed: bool, outputs: ptr<function, Outputs>, keep: RowValues) {
  if !any_after_barrier(is_needed) { return; }
  for (var part = 0u; part < VALUE_PARTS; part++) {
    store_outputs(outputs, part);
    for (var r = 0u; r < LANE_ROWS; r++) {
      for (var i = 0u; i < LANE_QUADS; i++) {
        floats[own_row(r) * SCORE_PITCH + own_quad(i)] *= keep[r];
      }
    }
    subgroup_barrier();
    for (var j = 0u; j < KEY_MATRICES; j++) {
      for (var r = 0u; r < ROW_MATRICES; r++) {
        let column = min(part * KEY_MATRICES + j, VALUE_MATRICES - 1u);
        (*outputs)[r][column] = load_sums(score_matrix(r, j), SCORE_PITCH);
      }
    }
    subgroup_barrier();
  }
}

fn add_values(outputs: ptr<function, Outputs>) {
  for (var j = 0u; j < KEY_MATRICES; j++) {
    var weights = array<Left, ROW_MATRICES>();
    for (var r = 0u; r < ROW_MATRICES; r++) {
      weights[r] = load_left(weight_matrix(r, j), WEIGHT_PITCH);
    }
    for (var d = 0u; d < VALUE_MATRICES; d++) {
      let values = load_right(v_START + j * SIDE * v_PITCH + d * SIDE_QUADS, v_PITCH);
      for (var r = 0u; r < ROW_MATRICES; r++) {
        (*outputs)[r][d] = multiply_add(weights[r], values, (*outputs)[r][d]);
      }
    }
  }
}

fn attend(task: Task, subgroup_width: u32) {
  var next_tile = tile_from(task, task.keys_begin);
  let first_key = next_tile.first;
  if first_key < task.keys_end { fetch_blocks(task, first_key); }
  var queries = Queries();
  var scales = load_queries(task, &queries);
  let inverses = choose_factors();
  var outputs = Outputs();
  var softmaxes = array<Softmax, LANE_ROWS>();
  for (var r = 0u; r < LANE_ROWS; r++) {
    scales[r] = scales[r] * inverses.x * params.scale;
    softmaxes[r].level = FLOOR;
  }

  while next_tile.first < task.keys_end {
    let tile = next_tile;
    next_tile = tile_from(task, tile.first + TILE_KEYS);
    workgroupBarrier();
    k_stage_block();
    v_stage_block();
    workgroupBarrier();
    fetch_blocks(task, next_tile.first);

    store_scores(&queries);
    subgroup_barrier();
    var keep = RowValues();
    var has_moved = false;
    for (var r = 0u; r < LANE_ROWS; r++) {
      var softmax = softmaxes[r];
      keep[r] = weigh(task, tile, r, scales[r], &softmax);
      has_moved = has_moved || (keep[r] != 1.0 && tile.first > first_key);
      softmaxes[r] = softmax;
    }
    rescale_if_any(has_moved, &outputs, keep);
    add_values(&outputs);
  }

  let is_right = did_everything_fit();
  var sums = RowValues();
  var corrections = RowValues();
  for (var r = 0u; r < LANE_ROWS; r++) {
    sums[r] = across_row(SUM, softmaxes[r].sum);
    let rounded = across_row(SUM, softmaxes[r].rounded_sum);
    corrections[r] = inverses.y * sums[r] / select(rounded, 1.0, rounded == 0.0);
  }
  for (var part = 0u; part < VALUE_PARTS; part++) {
    subgroup_barrier();
    store_outputs(&outputs, part);
    for (var r = 0u; r < LANE_ROWS; r++) {
      for (var quad = own_quad(0u); is_right && quad < own_quad(LANE_QUADS); quad++) {
        let values = floats[own_row(r) * SCORE_PITCH + quad] * corrections[r];
        emit(task, task.first_row + own_row(r), part * KEY_QUADS + quad,
             Partial(values, softmaxes[r].level, sums[r]));
      }
    }
  }
  if !is_right {
    for (var row = thread; row < TILE_ROWS; row += THREADS) { attend_in_f32(task, row); }
  }
}
