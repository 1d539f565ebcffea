// A workgroup's part of the backward pass. So that no two add to the same gradient, there are two
// passes, which mirror each other. A workgroup keeps TILE_LINES "lines" of its own, and takes them
// past the "columns", TILE_COLUMNS at a time:
//
//              lines         own, own_values   columns       other, other_values   gives
//   for dq     packed rows   q, dout           keys          k, v                  d_own
//   BY_KEYS    keys          k, v              packed rows   q, dout               d_own and dv
//
//   scores = own · otherᵀ     dweights = own_values · other_valuesᵀ
//   d_own += dscores · other   dv += weights · other_values

struct Task {
  sequence: Sequence,
  kv_head: u32,
  // The lines after those in use, up to `padding_end`, get zeros.
  first_line: u32,
  lines_end: u32,
  padding_end: u32,
  columns_begin: u32,
  columns_end: u32,
  // Those ends again, for options.wgsl.
  last_row: u32,
  keys_end: u32,
  // Which part of the lines' columns it takes, and which part of the gradients' depth.
  split: u32,
  slice: u32,
  // Whether a product fetches the tensors of values.
  takes_values: bool,
}

// The first column within the bounds of either line, and the end of them.
fn columns_between(s: Sequence, first_line: u32, last_line: u32) -> vec2u {
  if !BY_KEYS { return keys_between(s, first_line / GROUP, last_line / GROUP); }
  let queries = vec2i(i32(first_line) - i32(params.right), i32(last_line + params.left) + 1);
  return vec2u(clamp(queries - position_in(s, 0u), vec2i(), vec2i(i32(s.queries)))) * GROUP;
}

// Causal gives the last rows and the first keys most work, so those come first.
fn task_of(workgroup: u32) -> Task {
  var task: Task;
  task.slice = workgroup % SLICES;
  task.split = workgroup / SLICES % params.splits;
  let head_and_slot = workgroup / SLICES / params.splits;
  task.kv_head = head_and_slot % params.kv_heads;
  let slot = head_and_slot / params.kv_heads;
  let owner = owner_of(Tiles(TILE_LINES, select(GROUP, 1u, BY_KEYS), BY_KEYS),
                       select(params.slots - 1u - slot, slot, BY_KEYS));
  let s = sequence_at(owner.x);
  task.sequence = s;
  let is_last = s.index + 1u == params.batch;
  let padded_keys = select(s.padded_keys, params.keys - s.first_key, is_last);
  task.first_line = owner.y * TILE_LINES;
  task.padding_end =
      min(task.first_line + TILE_LINES, select(s.padded_queries * GROUP, padded_keys, BY_KEYS));
  task.lines_end = min(task.padding_end, select(s.queries * GROUP, s.keys, BY_KEYS));
  if task.lines_end <= task.first_line { return task; }

  let columns = columns_between(s, task.first_line, task.lines_end - 1u);
  let tiles = (max(columns.x, columns.y) - columns.x + TILE_COLUMNS - 1u) / TILE_COLUMNS;
  let span = (tiles + params.splits - 1u) / params.splits * TILE_COLUMNS;
  task.columns_begin = columns.x + task.split * span;
  task.columns_end = min(task.columns_begin + span, columns.y);
  task.last_row = select(task.lines_end, task.columns_end, BY_KEYS) - 1u;
  task.keys_end = select(task.columns_end, task.lines_end, BY_KEYS);
  return task;
}

// The kernel defines `differentiate`.
fn run(workgroup: u32, subgroup_width: u32) {
  let task = task_of(workgroup);
  // A spare slot of a packed batch.
  if task.padding_end <= task.first_line { return; }
  differentiate(task);
}

// The entry, the head and the row that hold a key or a packed row.
fn place_in(task: Task, is_key: bool, index: u32) -> vec3u {
  let s = task.sequence;
  if is_key { return vec3u(s.kv_entry, task.kv_head, s.first_key + index); }
  return vec3u(s.q_entry, head_of(task.kv_head, index), s.first_query + index / GROUP);
}

// Lines and columns past the task's end stand for its last one: the next may hold anything.
fn line_place(task: Task, line: u32) -> vec3u {
  return place_in(task, BY_KEYS, min(line, task.lines_end - 1u));
}

fn column_place(task: Task, column: u32) -> vec3u {
  return place_in(task, !BY_KEYS, min(column, task.columns_end - 1u));
}

// Hands over a quad of each of a line's sums. With splits, the outputs have the entries of one
// split after those of another.
fn emit(task: Task, line: u32, quad: u32, of_own: vec4f, of_values: vec4f) {
  if line >= task.padding_end { return; }
  let at = place_in(task, BY_KEYS, line) + vec3u(task.split * params.entries, 0u, 0u);
  let is_used = line < task.lines_end;
  if quad < DEPTH_QUADS {
    d_own_set_quad(d_own_row(at.x, at.y, at.z), quad,
                  select(vec4f(), with_rest_of_scale(of_own * params.scale), is_used));
  }
  if BY_KEYS && quad < VALUE_QUADS {
    dv_set_quad(dv_row(at.x, at.y, at.z), quad,
                select(vec4f(), of_values * params.dropout_factor, is_used));
  }
}
