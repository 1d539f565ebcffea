// Writes what summary.wgsl describes. A workgroup takes a stretch of a band, and each thread four of
// its keys.

var<workgroup> of_threads: array<array<u32, THREADS>, HEADING_WORDS>;
var<workgroup> of_eights: array<array<u32, 32>, HEADING_WORDS>;
var<workgroup> needed_columns: array<vec4u, THREADS>;

// For each of four keys, a bit for each of the band's rows.
struct Columns {
  visible: vec4u,
  needed: vec4u,
  biased: vec4u,
}

// Every load is in range, so that none waits for a branch.
fn read_columns(s: Sequence, head: u32, first_row: u32, quad: u32) -> Columns {
  var columns = Columns();
  for (var i = 0u; i < 32u; i++) {
    let row = first_row + i;
    let start = mask_row(s.index, head * SUMMARY_GROUP + row % SUMMARY_GROUP,
                         min(s.first_query + row / SUMMARY_GROUP, params.queries - 1u));
    let bits = mask_quad_bits(start, min(quad, (params.keys - 1u) / 4u));
    let bit = vec4u(1u << i);
    let hidden = bits == vec4u(select(MINUS_INFINITY_BITS, 0u, MASK_IS_BOOLEAN));
    let faint = bits - params.faint_bits <= vec4u(MINUS_INFINITY_BITS - params.faint_bits);
    columns.visible |= select(bit, vec4u(), hidden);
    columns.needed |= select(bit, vec4u(), faint);
    columns.biased |= select(bit, vec4u(), (bits << vec4u(1u)) == vec4u());
  }
  if MASK_IS_BOOLEAN { return Columns(columns.visible, columns.visible, ~columns.visible); }
  return columns;
}

// The band's rows whose queries come before these.
fn rows_before(s: Sequence, first_row: u32, queries: vec4i) -> vec4u {
  let rows = vec4u(clamp(queries, vec4i(), vec4i(i32(s.queries)))) * SUMMARY_GROUP;
  let count = max(rows, vec4u(first_row)) - first_row;
  return select((vec4u(1u) << count) - 1u, vec4u(0xffffffffu), count >= vec4u(32u));
}

// The band's rows that have each of these columns of the mask within their bounds.
fn rows_in_bounds(s: Sequence, first_row: u32, columns: vec4u) -> vec4u {
  let keys = columns - s.first_key;
  let queries = vec4i(min(keys, vec4u(s.keys))) - position_in(s, 0u);
  let rows = rows_before(s, first_row, queries + i32(params.left) + 1) &
             ~rows_before(s, first_row, queries - i32(params.right));
  return select(vec4u(), rows, keys < vec4u(s.keys));
}

fn joined(words: vec4u) -> u32 { return words.x | words.y | words.z | words.w; }

// Transposes `needed_columns`. Eight threads share a block, and each takes four of its rows.
fn write_key_bits(start: u32) {
  let block = thread / 8u;
  let first_row = thread % 8u * 4u;
  var nibbles = vec4u();
  for (var i = 0u; i < 8u; i++) {
    nibbles |= ((needed_columns[8u * block + i] >> vec4u(first_row)) & vec4u(0xfu)) << vec4u(4u * i);
  }
  for (var i = 0u; i < 4u; i++) {
    let keys = ((nibbles >> vec4u(i)) & vec4u(0x11111111u)) << vec4u(0u, 1u, 2u, 3u);
    summary_set_bits(start, key_bits_word(block, first_row + i), joined(keys));
  }
}

fn run(workgroup: u32, subgroup_width: u32) {
  let stretch = workgroup % params.stretches;
  let head = workgroup / params.stretches % params.summary_heads;
  let band = workgroup / params.stretches / params.summary_heads;
  let owner = owner_of(Tiles(32u, SUMMARY_GROUP, false), band);
  let s = sequence_at(owner.x);
  let quad = stretch * THREADS + thread;

  let columns = read_columns(s, head, 32u * owner.y, quad);
  let in_bounds = rows_in_bounds(s, 32u * owner.y, 4u * quad + vec4u(0u, 1u, 2u, 3u));
  let needed = columns.needed & in_bounds;
  let rows = vec4u(joined(columns.visible & in_bounds), joined(needed),
                   joined(columns.biased & in_bounds), joined(columns.biased & needed));
  for (var word = 0u; word < 4u; word++) {
    of_threads[word][thread] = min(rows[word], 1u) << (thread / 8u);
  }
  let query = (32u * owner.y + thread % 32u) / SUMMARY_GROUP;
  let keys = keys_between(s, query, query);
  let needs_none = (query >= s.queries) | (keys.x >= keys.y);
  of_threads[SERVED_ROWS][thread] = rows[NEEDED] | (u32(needs_none) << (thread % 32u));
  if HAS_KEY_BITS { needed_columns[thread] = needed; }
  workgroupBarrier();

  let start = summary_row(band, head, stretch);
  if HAS_KEY_BITS { write_key_bits(start); }
  if thread < 32u * HEADING_WORDS {
    var word = 0u;
    for (var i = 0u; i < 8u; i++) { word |= of_threads[thread / 32u][32u * i + thread % 32u]; }
    of_eights[thread / 32u][thread % 32u] = word;
  }
  workgroupBarrier();
  if thread < HEADING_WORDS {
    var word = 0u;
    for (var i = 0u; i < 32u; i++) { word |= of_eights[thread][i]; }
    summary_set_bits(start, thread, word);
  }
}
