// Finds what the mask does to each block of 32 rows by 32 keys, within the rows' bounds. The rows
// are queries if all heads share the mask, and otherwise packed rows. "Faint" is explained in
// cpu/mask_summary.h. A workgroup takes a band of 32 rows and a stretch of 32 blocks, and each
// thread four of its keys. It writes four words to `summary` [bands, heads, stretches, 4]:
//
//   x, y, z  a bit for each block with a key that is not hidden; nor faint; with a bias other than 0
//   w        a bit for each row with a key that is not faint, or with no key in bounds at all

var<workgroup> of_threads: array<vec4u, THREADS>;
var<workgroup> of_eights: array<vec4u, 32>;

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

fn run(workgroup: u32, subgroup_width: u32) {
  let stretch = workgroup % params.stretches;
  let head = workgroup / params.stretches % params.heads;
  let band = workgroup / params.stretches / params.heads;
  let owner = owner_of(Tiles(32u, SUMMARY_GROUP), band);
  let s = sequence_at(owner.x);
  let quad = stretch * THREADS + thread;

  let columns = read_columns(s, head, 32u * owner.y, quad);
  let in_bounds = rows_in_bounds(s, 32u * owner.y, 4u * quad + vec4u(0u, 1u, 2u, 3u));
  let rows = vec3u(joined(columns.visible & in_bounds), joined(columns.needed & in_bounds),
                   joined(columns.biased & in_bounds));
  of_threads[thread] = vec4u(min(rows, vec3u(1u)) << vec3u(thread / 8u), rows.y);
  workgroupBarrier();
  if thread < 32u {
    let query = (32u * owner.y + thread) / SUMMARY_GROUP;
    let keys = keys_between(s, query, query);
    var words = vec4u(0u, 0u, 0u, u32((query >= s.queries) | (keys.x >= keys.y)) << thread);
    for (var i = 0u; i < 8u; i++) { words |= of_threads[32u * i + thread]; }
    of_eights[thread] = words;
  }
  workgroupBarrier();
  if thread < 4u {
    var word = 0u;
    for (var i = 0u; i < 32u; i++) { word |= of_eights[i][thread]; }
    summary_set_bits(summary_row(band, head, stretch), thread, word);
  }
}
