// What the prefill and decode kernels share: a workgroup's part of the problem, and the options.

// TILE_ROWS packed rows of one KV head, one split of their keys, and one slice of V's columns.
struct Task {
  batch: u32,
  kv_head: u32,
  first_row: u32,
  last_row: u32,
  split: u32,
  slice: u32,
  // Query 0's position.
  position: i32,
  keys_begin: u32,
  keys_end: u32,
}

// The last row tiles come first, since causal gives them the most keys. The keys are split here,
// where their number is known, in multiples of TILE_KEYS.
fn task_of(workgroup: u32) -> Task {
  var task: Task;
  task.slice = workgroup % SLICES;
  task.split = workgroup / SLICES % params.splits;
  let head_and_tile = workgroup / SLICES / params.splits;
  task.kv_head = head_and_tile % params.kv_heads;
  task.batch = head_and_tile / params.kv_heads % params.batch;
  let rows = params.queries * GROUP;
  let tile = (rows - 1u) / TILE_ROWS - head_and_tile / params.kv_heads / params.batch;
  task.first_row = tile * TILE_ROWS;
  task.last_row = min(task.first_row + TILE_ROWS, rows) - 1u;

  var length = i32(params.keys);
  if kv_lengths_PRESENT {
    length = clamp(i32(kv_lengths_bits(kv_lengths_row(0u, 0u, 0u), task.batch)), 0, length);
  }
  task.position = length - i32(params.queries);
  let begin = u32(max(position_of(task, task.first_row) - i32(params.left), 0));
  let end = u32(clamp(position_of(task, task.last_row) + i32(params.right) + 1, 0, length));
  let tiles = (max(end, begin) - begin + TILE_KEYS - 1u) / TILE_KEYS;
  let span = (tiles + params.splits - 1u) / params.splits * TILE_KEYS;
  task.keys_begin = begin + task.split * span;
  task.keys_end = min(task.keys_begin + span, end);
  return task;
}

fn position_of(task: Task, row: u32) -> i32 { return task.position + i32(row / GROUP); }

// Rows and keys past the task's end stand for its last one: the next may hold anything.
fn query_start(task: Task, row: u32) -> u32 {
  let held = min(row, task.last_row);
  return q_row(task.batch, head_of(task.kv_head, held), held / GROUP);
}

fn key_start(task: Task, key: u32) -> u32 {
  return k_row(task.batch, task.kv_head, min(key, task.keys_end - 1u));
}

fn value_start(task: Task, key: u32) -> u32 {
  return v_row(task.batch, task.kv_head, min(key, task.keys_end - 1u));
}

// Whether `adjusted` would change any score of the tile that starts at this key.
fn needs_adjusting(task: Task, first_key: u32) -> bool {
  let last_key = first_key + TILE_KEYS - 1u;
  return SOFTCAP || mask_PRESENT || last_key >= task.keys_end ||
         i32(last_key) > position_of(task, task.first_row) + i32(params.right) ||
         i32(first_key) < position_of(task, task.last_row) - i32(params.left);
}

// One of q and k is multiplied by params.scale. The other takes the second step of a tiny scale.
fn with_rest_of_scale(quad: vec4f) -> vec4f {
  return select(quad, quad * abs(params.scale), TINY_SCALE);
}

// softcap · tanh(scores / softcap). The built-in tanh gives NaN for large arguments on some GPUs,
// and loses digits near 0. The reciprocal of the largest caps would be flushed to 0, but four times
// it is not; the clamp keeps compilers from joining the two factors again.
fn capped(scores: vec4f) -> vec4f {
  let x = 0.25 * clamp(scores * params.four_over_softcap, vec4f(-80.0), vec4f(80.0));
  let near = clamp(x, vec4f(-0.25), vec4f(0.25));
  let s = near * near;
  let series = s * (-1.0 / 3 + s * (2.0 / 15 + s * (-17.0 / 315 + s * 62.0 / 2835)));
  let decay = weights_of(-2.0 * abs(x));
  let far = sign(x) * (1.0 - decay) / (1.0 + decay);
  return select(params.softcap * far, scores + scores * series, x == near);
}

fn masked(task: Task, score: f32, row: u32, key: u32) -> f32 {
  let held = min(row, task.last_row);
  let start = mask_row(task.batch, head_of(task.kv_head, held), held / GROUP);
  let bits = mask_bits(start, min(key, task.keys_end - 1u));
  if MASK_IS_BOOLEAN { return select(score, HIDDEN, bits == 0u); }
  let sum = score + bitcast<f32>(bits);
  return select(select(sum, FLOOR, sum < FLOOR), HIDDEN, bits == MINUS_INFINITY_BITS);
}

// Applies the softcap, the mask and the bounds to the scores of four (row, key) pairs.
fn adjusted(task: Task, products: vec4f, rows: vec4u, keys: vec4u) -> vec4f {
  var scores = products;
  if SOFTCAP { scores = capped(scores); }
  if mask_PRESENT {
    scores = vec4f(masked(task, scores.x, rows.x, keys.x), masked(task, scores.y, rows.y, keys.y),
                   masked(task, scores.z, rows.z, keys.z), masked(task, scores.w, rows.w, keys.w));
  }
  let ahead = vec4i(keys) - (task.position + vec4i(rows / GROUP));
  let visible = (keys < vec4u(task.keys_end)) & (ahead <= vec4i(i32(params.right))) &
                (ahead >= vec4i(-i32(params.left)));
  return select(vec4f(HIDDEN), scores, visible);
}

// Hands over a quad of a row after the task's last key. With splits it goes to `partials`
// [batch · kv_heads, rows, splits, VALUE_QUADS + 1], whose last quad holds the max and the sum.
fn emit(task: Task, row: u32, quad: u32, partial: Partial) {
  if row > task.last_row || quad >= VALUE_QUADS { return; }
  if partials_PRESENT {
    let start = partials_row(task.batch * params.kv_heads + task.kv_head, row, task.split);
    partials_set_quad(start, quad, partial.values);
    if quad == 0u { partials_set_quad(start, VALUE_QUADS, vec4f(partial.max, partial.sum, 0, 0)); }
  } else {
    finish(task.batch, task.kv_head, row, quad, partial);
  }
}
