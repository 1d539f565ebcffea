// Takes states through their sequences' rows, and writes S q to `out`. The DV columns of a state do
// not affect each other, so a team keeps one in registers, each lane QUADS quads of its DK.
// A workgroup stages BLOCK rows of `prepared` at a time.
//
// Row i adds d[i] k[i]ᵀ to the state. So within a chunk it sees the state before the chunk, and the
// d of the rows between, each by its key's overlap, all decayed. The lanes then wait for each other
// once for a chunk, and not once for a row.

// A staged row has q, k, the workgroup's part of v, the two overlaps and the note.
const STAGED_KEY = LANES * QUADS;
const STAGED_VALUE = 2u * STAGED_KEY;
const STAGED_OVERLAP = STAGED_VALUE + TEAMS / 4u;
const STAGED_NOTE = STAGED_OVERLAP + 2u;
const PITCH = STAGED_NOTE + 1u;

var<workgroup> staged: array<vec4f, ROUNDS * THREADS>;
var<private> fetched: array<vec4f, ROUNDS>;
var<private> state: array<vec4f, QUADS>;

// The workgroup's value head, and the first of its columns.
struct Part { head: u32, column: u32 }

fn source_of(part: Part, place: u32) -> u32 {
  let key_head = select(part.head / GROUP, part.head % KEY_HEADS, TILED);
  let probe = (place / STAGED_KEY * KEY_HEADS + key_head) * KEY_QUADS + place % STAGED_KEY;
  let value = FIRST_VALUE + part.head * VALUE_QUADS + part.column / 4u + place - STAGED_VALUE;
  let overlap = FIRST_OVERLAP + 2u * key_head + place - STAGED_OVERLAP;
  let quad = select(select(FIRST_NOTE + part.head, overlap, place < STAGED_NOTE),
                    select(value, probe, place < STAGED_VALUE), place < STAGED_OVERLAP);
  return min(quad, FIRST_NOTE + part.head);
}

// Rows from `end` on repeat the last.
fn fetch(part: Part, first: u32, end: u32) {
  for (var n = 0u; n < ROUNDS; n++) {
    let item = n * THREADS + thread;
    let row = prepared_row(0u, 0u, min(first + item / PITCH, end - 1u));
    fetched[n] = prepared_quad(row, source_of(part, item % PITCH));
  }
}

fn has_quad(n: u32) -> bool {
  return (n + 1u) * LANES <= KEY_QUADS || n * LANES + lane_index() < KEY_QUADS;
}

fn probe_quad(first: u32, n: u32) -> vec4f {
  return select(vec4f(), staged[first + n * LANES + lane_index()], has_quad(n));
}

fn add_dot(sum: f32, a: vec4f, b: vec4f) -> f32 {
  return fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum))));
}

// Writes kept · state + keys · changes, if there is such a state.
fn save(part: Part, index: u32, kept: f32, keys: array<mat4x4f, QUADS>, changes: vec4f) {
  if index >= params.state_count { return; }
  let row = states_row(index, part.head, part.column + team_index());
  for (var n = 0u; n < QUADS; n++) {
    if has_quad(n) {
      states_set_quad(row, n * LANES + lane_index(), kept * state[n] + keys[n] * changes);
    }
  }
}

// The chunk that is staged from `base` on starts at row t, and the sequence has `left` more rows.
fn advance(part: Part, base: u32, t: u32, left: u32, subgroup_width: u32) {
  var keys: array<mat4x4f, QUADS>;
  var recalled = vec4f();
  var answers = vec4f();
  for (var n = 0u; n < QUADS; n++) {
    for (var i = 0u; i < CHUNK; i++) {
      keys[n][i] = probe_quad(base + i * PITCH + STAGED_KEY, n);
      recalled[i] = add_dot(recalled[i], keys[n][i], state[n]);
      answers[i] = add_dot(answers[i], probe_quad(base + i * PITCH, n), state[n]);
    }
  }
  recalled = team_reduce(SUM, recalled, subgroup_width);
  answers = team_reduce(SUM, answers, subgroup_width);

  // After row i, the column is kept[i] · state + keys · changes[i].
  var kept = vec4f();
  var changes = mat4x4f();
  var saves = vec4u();
  var own_answer = 0.0;
  for (var i = 0u; i < CHUNK; i++) {
    let row = base + i * PITCH;
    let note = staged[row + STAGED_NOTE];
    let value = staged[row + STAGED_VALUE + team_index() / 4u][team_index() % 4u];
    let previous = max(i, 1u) - 1u;
    kept[i] = note.x * select(kept[previous], 1.0, i == 0u);
    var error = value - kept[i] * recalled[i];
    var answer = kept[i] * answers[i];
    for (var j = 0u; j < CHUNK; j++) {
      if j < i {
        changes[i][j] = note.x * changes[previous][j];
        error -= staged[row + STAGED_OVERLAP][j] * changes[i][j];
      } else if j == i {
        changes[i][j] = note.y * error;
      }
      if j <= i { answer += staged[row + STAGED_OVERLAP + 1u][j] * changes[i][j]; }
    }
    own_answer = select(own_answer, answer, i == lane_index());
    saves[i] = select(params.state_count, u32(note.z), i < left);
  }

  let column = part.column + team_index();
  if column < 4u * VALUE_QUADS {
    if lane_index() < min(left, CHUNK) {
      out_set_bits(out_row(0u, 0u, t + lane_index()), part.head * 4u * VALUE_QUADS + column,
                   bitcast<u32>(own_answer));
    }
    if any(saves < vec4u(params.state_count)) {
      for (var i = 0u; i < CHUNK; i++) { save(part, saves[i], kept[i], keys, changes[i]); }
    }
  }
  for (var n = 0u; n < QUADS; n++) {
    state[n] *= kept[CHUNK - 1u];
    for (var i = 0u; i < CHUNK; i++) {
      state[n] = fma(keys[n][i], vec4f(changes[CHUNK - 1u][i]), state[n]);
    }
  }
}

fn run(workgroup: u32, subgroup_width: u32) {
  let sequence = workgroup / (VALUE_HEADS * PARTS);
  let part = Part(workgroup / PARTS % VALUE_HEADS, workgroup % PARTS * TEAMS);
  let begin = first_row_of(sequence);
  let end = first_row_of(sequence + 1u);
  if end <= begin { return; }
  fetch(part, begin, end);
  let load = loads_bits(loads_row(0u, 0u, 0u), sequence);
  let column = part.column + team_index();
  for (var n = 0u; n < QUADS; n++) {
    if load < params.state_count && column < 4u * VALUE_QUADS && has_quad(n) {
      state[n] = states_quad(states_row(load, part.head, column), n * LANES + lane_index());
    }
  }
  for (var first = begin; first < end; first += BLOCK) {
    workgroupBarrier();
    for (var n = 0u; n < ROUNDS; n++) { staged[n * THREADS + thread] = fetched[n]; }
    fetch(part, first + BLOCK, end);
    workgroupBarrier();
    for (var t = first; t < min(first + BLOCK, end); t += CHUNK) {
      advance(part, (t - first) * PITCH, t, end - t, subgroup_width);
    }
  }
}
