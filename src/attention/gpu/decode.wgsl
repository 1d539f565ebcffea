// Attention for a few rows, where reading K and V is the cost (flash-decoding).
//
// A team takes four keys at a time, and its lanes divide the depth, so a workgroup reads whole rows
// of K and V straight into registers, once for all TILE_ROWS rows. Each team runs its own online
// softmax; they meet only at the end. The next four keys are loaded while these are used, since the
// registers allow a core too few workgroups to hide the wait.
//
// As the lanes add up their products they also divide the rows, so that each weighs only one. For
// that, each counts the rows in an order of its own, from that one. TILE_ROWS is a power of two.

const TILE_KEYS = 4u * TEAMS;
const SLICES = 1u;

// At the end, neighbouring teams pair up FOLDS times. That leaves KEPT_TEAMS, whose results fit here.
var<workgroup> team_values: array<array<array<vec4f, v_BLOCKS * LANES>, TILE_ROWS>, KEPT_TEAMS>;
var<workgroup> team_max_and_sum: array<array<vec2f, TILE_ROWS>, KEPT_TEAMS>;

fn own_row(r: u32) -> u32 { return r ^ (lane_index() % TILE_ROWS); }

fn own_keys(first_key: u32) -> vec4u {
  return first_key + team_index() + TEAMS * vec4u(0u, 1u, 2u, 3u);
}

alias RowQuads = array<vec4f, TILE_ROWS>;
alias Outputs = array<array<vec4f, v_BLOCKS>, TILE_ROWS>;

// The team's sum for this lane's row 0.
fn sum_for_own_row(products: RowQuads, subgroup_width: u32) -> vec4f {
  var sums = products[0];
  for (var r = 0u; r < TILE_ROWS; r++) {
    if r > 0u { sums += exchange(products[r], r, subgroup_width); }
  }
  return reduce_bits(SUM, sums, countOneBits(TILE_ROWS - 1u), LANE_BITS, subgroup_width);
}

// From each lane's row 0 to all of its rows.
fn for_all_rows(own: vec4f, subgroup_width: u32) -> RowQuads {
  var all = RowQuads();
  all[0] = own;
  for (var r = 0u; r < TILE_ROWS; r++) {
    if r > 0u { all[r] = exchange(own, r, subgroup_width); }
  }
  return all;
}

// sum + matrix · vector, in multiply-adds alone.
fn add_product(sum: vec4f, matrix: mat4x4f, vector: vec4f) -> vec4f {
  let first_two = fma(matrix[1], vector.yyyy, fma(matrix[0], vector.xxxx, sum));
  return fma(matrix[3], vector.wwww, fma(matrix[2], vector.zzzz, first_two));
}

// Adds the results of the team whose threads differ in these bits. `top` and `sum` are of row 0.
fn join_team(bits: u32, outputs: ptr<function, Outputs>, top: ptr<function, f32>,
             sum: ptr<function, f32>, subgroup_width: u32) {
  let other = exchange(vec4f(*top, *sum, 0.0, 0.0), bits, subgroup_width);
  let new_top = max(*top, other.x);
  let own_keep = weights_of(vec4f(*top, other.x, new_top, new_top) - new_top);
  *top = new_top;
  *sum = *sum * own_keep.x + other.y * own_keep.y;
  let keep = for_all_rows(own_keep, subgroup_width);
  for (var r = 0u; r < TILE_ROWS; r++) {
    for (var b = 0u; b < v_BLOCKS; b++) {
      let kept = (*outputs)[r][b] * keep[r].x;
      (*outputs)[r][b] = kept + exchange(kept, bits, subgroup_width);
    }
  }
}

fn emit_rows(task: Task, outputs: Outputs, top: f32, sum: f32) {
  let own = team_index() >> FOLDS;
  if (own << FOLDS) == team_index() {
    if lane_index() < TILE_ROWS { team_max_and_sum[own][lane_index()] = vec2f(top, sum); }
    for (var r = 0u; r < TILE_ROWS; r++) {
      for (var b = 0u; b < v_BLOCKS; b++) {
        team_values[own][own_row(r)][v_own_quad(b)] = outputs[r][b];
      }
    }
  }
  workgroupBarrier();
  for (var item = thread; item < TILE_ROWS * VALUE_QUADS; item += THREADS) {
    let r = item / VALUE_QUADS;
    var total = NOTHING;
    for (var team = 0u; team < KEPT_TEAMS; team++) {
      let state = team_max_and_sum[team][r];
      total = merged(total, Partial(team_values[team][r][item % VALUE_QUADS], state.x, state.y));
    }
    emit(task, task.first_row + r, item % VALUE_QUADS, total);
  }
}

fn attend(task: Task, subgroup_width: u32) {
  // Quads past the depth repeat the last one, and their queries are 0.
  var queries = array<array<vec4f, k_BLOCKS>, TILE_ROWS>();
  for (var r = 0u; r < TILE_ROWS; r++) {
    let start = query_start(task, task.first_row + own_row(r));
    for (var b = 0u; b < k_BLOCKS; b++) {
      let query = q_quad(start, min(k_own_quad(b), DEPTH_QUADS - 1u));
      queries[r][b] = query * select(0.0, params.scale, k_own_quad(b) < DEPTH_QUADS);
    }
  }
  var outputs = Outputs();
  var top = FLOOR;
  var sum = 0.0;

  var next_tile = tile_from(task, task.keys_begin);
  var next_keys = k_Loaded();
  var next_values = v_Loaded();
  if next_tile.first < task.keys_end {
    next_keys = k_load(task, own_keys(next_tile.first));
    next_values = v_load(task, own_keys(next_tile.first));
  }
  while next_tile.first < task.keys_end {
    let tile = next_tile;
    let keys = k_widened(next_keys, with_rest_of_scale(vec4f(1.0)).x);
    let values = v_widened(next_values, 1.0);
    next_tile = tile_after(task, tile);
    next_keys = k_load(task, own_keys(next_tile.first));
    next_values = v_load(task, own_keys(next_tile.first));

    var products = RowQuads();
    for (var r = 0u; r < TILE_ROWS; r++) {
      for (var b = 0u; b < k_BLOCKS; b++) {
        products[r] = add_product(products[r], transpose(keys.blocks[b]), queries[r][b]);
      }
    }
    var scores = sum_for_own_row(products, subgroup_width) * keys.scales;
    // With several rows a branch costs more than it saves, as the loads then start only after it.
    if (TILE_ROWS > 1u && !mask_PRESENT) || needs_adjusting(task, tile) {
      scores = adjusted(task, scores, vec4u(task.first_row + own_row(0u)), own_keys(tile.first));
    }

    let pairs = max(scores.xy, scores.zw);
    let new_top = max(top, max(pairs.x, pairs.y));
    let own_weights = weights_of(scores - new_top);
    let own_keep = weights_of(vec4f(top - new_top));
    top = new_top;
    sum = sum * own_keep.x + dot(own_weights, vec4f(1.0));

    let weights = for_all_rows(own_weights * values.scales, subgroup_width);
    let keep = for_all_rows(own_keep, subgroup_width);
    for (var r = 0u; r < TILE_ROWS; r++) {
      for (var b = 0u; b < v_BLOCKS; b++) {
        outputs[r][b] = add_product(outputs[r][b] * keep[r].x, values.blocks[b], weights[r]);
      }
    }
  }
  for (var fold = 0u; fold < FOLDS; fold++) {
    join_team(LANES << fold, &outputs, &top, &sum, subgroup_width);
  }
  emit_rows(task, outputs, top, sum);
}
