// What the prefill and decode kernels share: a workgroup's part of the problem.

// TILE_ROWS packed rows of one KV head of a sequence, one split of their keys, and one slice of V's
// columns.
struct Task {
  sequence: Sequence,
  kv_head: u32,
  first_row: u32,
  // The last row in use, if any is. Those after it up to `rows_end` are padding.
  last_row: u32,
  rows_end: u32,
  split: u32,
  slice: u32,
  keys_begin: u32,
  keys_end: u32,
  // Whether some row sees only faint keys of the mask.
  needs_faint: bool,
  // Whether `key_bits` says all that the mask and the bounds do to its rows.
  goes_by_bits: bool,
}

// The last row tiles come first, since causal gives them the most keys. The keys are split here,
// where their number is known, in multiples of TILE_KEYS.
fn task_of(workgroup: u32) -> Task {
  var task: Task;
  task.slice = workgroup % SLICES;
  task.split = workgroup / SLICES % params.splits;
  let head_and_slot = workgroup / SLICES / params.splits;
  task.kv_head = head_and_slot % params.kv_heads;
  let owner = owner_of(Tiles(TILE_ROWS, GROUP, false),
                       params.slots - 1u - head_and_slot / params.kv_heads);
  let s = sequence_at(owner.x);
  task.sequence = s;
  task.first_row = owner.y * TILE_ROWS;
  task.rows_end = min(task.first_row + TILE_ROWS, s.padded_queries * GROUP);
  task.last_row = task.rows_end - 1u;
  if HAS_PADDING {
    task.last_row = max(min(task.rows_end, s.queries * GROUP), task.first_row + 1u) - 1u;
    if is_padding(task, task.first_row) { return task; }
  }
  let keys = keys_between(s, task.first_row / GROUP, task.last_row / GROUP);
  task.keys_begin = keys.x;
  task.keys_end = keys.y;
  if summary_PRESENT { task = with_mask(task); }
  let tiles = (max(task.keys_end, task.keys_begin) - task.keys_begin + TILE_KEYS - 1u) / TILE_KEYS;
  let span = (tiles + params.splits - 1u) / params.splits * TILE_KEYS;
  task.keys_begin += task.split * span;
  task.keys_end = min(task.keys_begin + span, task.keys_end);
  return task;
}

// The kernel defines `attend`.
fn run(workgroup: u32, subgroup_width: u32) {
  let task = task_of(workgroup);
  // A spare slot of a packed batch.
  if q_offsets_PRESENT && task.rows_end <= task.first_row { return; }
  attend(task, subgroup_width);
}

const HAS_PADDING = q_offsets_PRESENT || q_lengths_PRESENT;

fn is_padding(task: Task, row: u32) -> bool {
  return HAS_PADDING && row >= task.sequence.queries * GROUP;
}

// Rows and keys past the task's end stand for its last one: the next may hold anything.
fn query_start(task: Task, row: u32) -> u32 {
  let held = min(row, task.last_row);
  return q_row(task.sequence.q_entry, head_of(task.kv_head, held),
               task.sequence.first_query + held / GROUP);
}

fn key_place(task: Task, key: u32) -> vec2u {
  return place_of(task.sequence, min(key, task.keys_end - 1u));
}

fn key_start(task: Task, place: vec2u) -> u32 { return k_row(place.x, task.kv_head, place.y); }
fn value_start(task: Task, place: vec2u) -> u32 { return v_row(place.x, task.kv_head, place.y); }

// What the numbers of this quad stand for a multiple of.
fn key_scale(task: Task, place: vec2u, quad: u32) -> f32 {
  if !k_scales_PRESENT { return 1.0; }
  return bitcast<f32>(k_scales_bits(k_scales_row(place.x, task.kv_head, place.y),
                                    min(quad, DEPTH_QUADS - 1u) / k_BLOCK_QUADS));
}

fn value_scale(task: Task, place: vec2u, quad: u32) -> f32 {
  if !v_scales_PRESENT { return 1.0; }
  return bitcast<f32>(v_scales_bits(v_scales_row(place.x, task.kv_head, place.y),
                                    min(quad, VALUE_QUADS - 1u) / v_BLOCK_QUADS));
}

const ALWAYS_ADJUSTS = SOFTCAP || alibi_slopes_PRESENT;

// Whether `adjusted` would change any score of the tile.
fn needs_adjusting(task: Task, tile: KeyTile) -> bool {
  let last_key = tile.first + TILE_KEYS - 1u;
  return ALWAYS_ADJUSTS | tile.is_masked | (last_key >= task.keys_end) |
         (i32(last_key) > position_of(task, task.first_row) + i32(params.right)) |
         (i32(tile.first) < position_of(task, task.last_row) - i32(params.left));
}

// Applies the softcap, ALiBi, the mask and the bounds to the scores of four (row, key) pairs. A
// task that goes by bits applies the mask itself.
fn adjusted(task: Task, products: vec4f, rows: vec4u, keys: vec4u) -> vec4f {
  var scores = products;
  if SOFTCAP { scores = capped(scores); }
  scores = biased(task, scores, rows, keys, !task.goes_by_bits);
  return select(vec4f(HIDDEN), scores, is_in_bounds(task, rows, keys));
}

// Hands over a quad of a row after the task's last key. With splits it goes to `partials`
// [q's batch · kv_heads, rows, splits, VALUE_QUADS + 1], whose last quad holds the max and the sum.
fn emit(task: Task, row: u32, quad: u32, computed: Partial) {
  if row >= task.rows_end || quad >= VALUE_QUADS { return; }
  var partial = computed;
  if DROPOUT { partial.values *= params.dropout_factor; }
  if is_padding(task, row) { partial = NOTHING; }
  let entry = task.sequence.q_entry;
  let stored_row = task.sequence.first_query * GROUP + row;
  if partials_PRESENT {
    let start = partials_row(entry * params.kv_heads + task.kv_head, stored_row, task.split);
    partials_set_quad(start, quad, partial.values);
    if quad == 0u { partials_set_quad(start, VALUE_QUADS, vec4f(partial.max, partial.sum, 0, 0)); }
  } else {
    finish(entry, task.kv_head, stored_row, quad, partial);
  }
}
