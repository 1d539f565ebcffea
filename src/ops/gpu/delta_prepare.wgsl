// Fills `prepared`: all that does not depend on a state. A workgroup is one team, and takes a key
// head or a value head of one chunk. Each lane has a quad of channels.

struct Chunk {
  sequence: u32,
  // Its first row, and how many of the sequence's are before that and from there on.
  first: u32,
  before: u32,
  left: u32,
}

// Chunks are numbered with gaps, so that a sequence's first needs no sum over those before it.
fn first_chunk_of(sequence: u32) -> u32 { return first_row_of(sequence) / CHUNK + sequence; }

fn find_chunk(number: u32) -> Chunk {
  var sequence = 0u;
  for (var step = 1u << firstLeadingBit(params.sequences); step > 0u; step /= 2u) {
    let later = min(sequence + step, params.sequences - 1u);
    if first_chunk_of(later) <= number { sequence = later; }
  }
  let before = (number - min(first_chunk_of(sequence), number)) * CHUNK;
  let first = first_row_of(sequence) + before;
  return Chunk(sequence, first, before, max(first_row_of(sequence + 1u), first) - first);
}

// A column for each row. The first chunk also copies the tail, which a later dispatch may replace.
fn convolve(chunk: Chunk, quad: u32) -> mat4x4f {
  let load = loads_bits(loads_row(0u, 0u, 0u), chunk.sequence);
  var inputs: array<vec4f, TAIL + CHUNK>;
  for (var i = 0u; i < CHUNK; i++) {
    inputs[TAIL + i] = qkv_quad(qkv_row(0u, 0u, chunk.first + min(i, chunk.left - 1u)), quad);
  }
  for (var j = 0u; j < TAIL; j++) {
    if chunk.before + j >= TAIL {
      inputs[j] = qkv_quad(qkv_row(0u, 0u, chunk.first + j - TAIL), quad);
    } else if load < params.state_count {
      inputs[j] = tails_quad(tails_row(0u, load, chunk.before + j), quad);
    }
  }
  var rows = mat4x4f();
  for (var j = 0u; j < TAPS; j++) {
    let weights = taps_quad(taps_row(0u, 0u, j), quad);
    for (var i = 0u; i < CHUNK; i++) { rows[i] += inputs[i + j] * weights; }
  }
  for (var i = 0u; i < CHUNK; i++) { rows[i] = silu(rows[i]); }
  if chunk.before == 0u {
    for (var j = 0u; j < TAIL; j++) {
      prepared_set_quad(loaded_tail_row(chunk.sequence, j), quad, inputs[j]);
    }
  }
  return rows;
}

fn write_rows(chunk: Chunk, quad: u32, rows: mat4x4f) {
  for (var i = 0u; i < CHUNK; i++) {
    if i < chunk.left { prepared_set_quad(prepared_row(0u, 0u, chunk.first + i), quad, rows[i]); }
  }
}

fn with_length(rows: mat4x4f, size: f32, subgroup_width: u32) -> mat4x4f {
  var squares = vec4f();
  for (var i = 0u; i < CHUNK; i++) { squares[i] = dot(rows[i], rows[i]); }
  let scales = size * unit_scale(team_reduce(SUM, squares, subgroup_width));
  return mat4x4f(rows[0] * scales.x, rows[1] * scales.y, rows[2] * scales.z, rows[3] * scales.w);
}

fn prepare_keys(chunk: Chunk, key_head: u32, subgroup_width: u32) {
  let quad = key_head * KEY_QUADS + thread;
  var q = mat4x4f();
  var k = mat4x4f();
  if thread < KEY_QUADS {
    q = convolve(chunk, quad);
    k = convolve(chunk, FIRST_KEY + quad);
  }
  q = with_length(q, QUERY_LENGTH, subgroup_width);
  k = with_length(k, 1.0, subgroup_width);
  if thread < KEY_QUADS {
    write_rows(chunk, quad, q);
    write_rows(chunk, FIRST_KEY + quad, k);
  }
  for (var i = 0u; i < CHUNK; i++) { q[i] = team_reduce(SUM, q[i] * k, subgroup_width); }
  var by_key = mat4x4f();
  for (var i = 0u; i < CHUNK; i++) { by_key[i] = team_reduce(SUM, k[i] * k, subgroup_width); }
  if thread == 0u {
    write_rows(chunk, FIRST_OVERLAP + 2u * key_head, by_key);
    write_rows(chunk, FIRST_OVERLAP + 2u * key_head + 1u, q);
  }
}

fn prepare_values(chunk: Chunk, head: u32) {
  let quad = FIRST_VALUE + head * VALUE_QUADS + thread;
  if thread < VALUE_QUADS { write_rows(chunk, quad, convolve(chunk, quad)); }
  if thread < min(CHUNK, chunk.left) {
    let t = chunk.first + thread;
    let save = min(saves_bits(saves_row(0u, 0u, 0u), t), params.state_count);
    prepared_set_quad(prepared_row(0u, 0u, t), FIRST_NOTE + head,
                      vec4f(shares_of(t, head), f32(save), f32(chunk.sequence)));
  }
}

fn run(workgroup: u32, subgroup_width: u32) {
  let chunk = find_chunk(workgroup / (KEY_HEADS + VALUE_HEADS));
  let head = workgroup % (KEY_HEADS + VALUE_HEADS);
  if chunk.left == 0u { return; }
  if head < KEY_HEADS {
    prepare_keys(chunk, head, subgroup_width);
  } else {
    prepare_values(chunk, head - KEY_HEADS);
  }
}
