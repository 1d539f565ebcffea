// Attention for a few rows, where reading K and V is the cost (flash-decoding).
//
// A team takes four keys at a time, and its lanes divide the depth, so a workgroup reads whole rows
// of K and V straight into registers, once for all TILE_ROWS rows. Each team runs its own online
// softmax; they meet only at the end. A lane holds DEPTH_BLOCKS quads of a key, and VALUE_BLOCKS
// of a value. The next four are loaded while these are used, since the registers allow a core too
// few workgroups to hide the wait.

const TILE_KEYS = 4u * TEAMS;
const SLICES = 1u;

var<workgroup> team_values: array<array<array<vec4f, VALUE_BLOCKS * LANES>, TILE_ROWS>, TEAMS>;
var<workgroup> team_max_and_sum: array<array<vec2f, TILE_ROWS>, TEAMS>;

fn own_quad(block: u32) -> u32 { return block * LANES + lane_index(); }

fn own_keys(first_key: u32) -> vec4u {
  return first_key + team_index() + TEAMS * vec4u(0u, 1u, 2u, 3u);
}

// A block's columns are the four keys.
struct Loaded {
  keys: array<mat4x4f, DEPTH_BLOCKS>,
  values: array<mat4x4f, VALUE_BLOCKS>,
}

fn load(task: Task, own: vec4u) -> Loaded {
  var loaded = Loaded();
  for (var i = 0u; i < 4u; i++) {
    for (var b = 0u; b < DEPTH_BLOCKS; b++) {
      loaded.keys[b][i] = with_rest_of_scale(key_quad(task, own[i], min(own_quad(b), DEPTH_QUADS - 1u)));
    }
  }
  for (var i = 0u; i < 4u; i++) {
    for (var b = 0u; b < VALUE_BLOCKS; b++) {
      loaded.values[b][i] = value_quad(task, own[i], min(own_quad(b), VALUE_QUADS - 1u));
    }
  }
  return loaded;
}

// sum + matrix · vector, in multiply-adds alone.
fn add_product(sum: vec4f, matrix: mat4x4f, vector: vec4f) -> vec4f {
  let first_two = fma(matrix[1], vector.yyyy, fma(matrix[0], vector.xxxx, sum));
  return fma(matrix[3], vector.wwww, fma(matrix[2], vector.zzzz, first_two));
}

fn attend(task: Task, subgroup_width: u32) {
  // Quads past the depth repeat the last one, and their queries are 0.
  var queries = array<array<vec4f, DEPTH_BLOCKS>, TILE_ROWS>();
  var outputs = array<array<vec4f, VALUE_BLOCKS>, TILE_ROWS>();
  var maxima = array<f32, TILE_ROWS>();
  var sums = array<f32, TILE_ROWS>();
  for (var r = 0u; r < TILE_ROWS; r++) {
    maxima[r] = FLOOR;
    for (var b = 0u; b < DEPTH_BLOCKS; b++) {
      let query = q_quad(query_start(task, task.first_row + r), min(own_quad(b), DEPTH_QUADS - 1u));
      queries[r][b] = query * select(0.0, params.scale, own_quad(b) < DEPTH_QUADS);
    }
  }

  var next_tile = tile_from(task, task.keys_begin);
  var next = Loaded();
  if next_tile.first < task.keys_end { next = load(task, own_keys(next_tile.first)); }
  while next_tile.first < task.keys_end {
    let tile = next_tile;
    let own = own_keys(tile.first);
    let loaded = next;
    next_tile = tile_from(task, tile.first + TILE_KEYS);
    next = load(task, own_keys(next_tile.first));

    var scores = array<vec4f, TILE_ROWS>();
    for (var r = 0u; r < TILE_ROWS; r++) {
      var products = vec4f();
      for (var b = 0u; b < DEPTH_BLOCKS; b++) {
        products = add_product(products, transpose(loaded.keys[b]), queries[r][b]);
      }
      scores[r] = team_reduce(SUM, products, subgroup_width);
    }
    if needs_adjusting(task, tile) {
      for (var r = 0u; r < TILE_ROWS; r++) {
        scores[r] = adjusted(task, scores[r], vec4u(task.first_row + r), own);
      }
    }

    for (var r = 0u; r < TILE_ROWS; r++) {
      let pairs = max(scores[r].xy, scores[r].zw);
      let top = max(maxima[r], max(pairs.x, pairs.y));
      let weights = weights_of(scores[r] - top);
      let keep = weights_of(vec4f(maxima[r] - top)).x;
      maxima[r] = top;
      sums[r] = sums[r] * keep + dot(weights, vec4f(1.0));
      for (var b = 0u; b < VALUE_BLOCKS; b++) {
        outputs[r][b] = add_product(outputs[r][b] * keep, loaded.values[b], weights);
      }
    }
  }

  for (var r = 0u; r < TILE_ROWS; r++) {
    if lane_index() == 0u { team_max_and_sum[team_index()][r] = vec2f(maxima[r], sums[r]); }
    for (var b = 0u; b < VALUE_BLOCKS; b++) {
      team_values[team_index()][r][own_quad(b)] = outputs[r][b];
    }
  }
  workgroupBarrier();
  for (var item = thread; item < TILE_ROWS * VALUE_QUADS; item += THREADS) {
    let r = item / VALUE_QUADS;
    var total = NOTHING;
    for (var team = 0u; team < TEAMS; team++) {
      let state = team_max_and_sum[team][r];
      total = merged(total, Partial(team_values[team][r][item % VALUE_QUADS], state.x, state.y));
    }
    emit(task, task.first_row + r, item % VALUE_QUADS, total);
  }
}
