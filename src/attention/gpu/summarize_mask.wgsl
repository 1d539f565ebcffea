// Finds what the mask does to each block of 32 rows by 32 keys, within the rows' bounds. The rows
// are queries if all heads share the mask, and otherwise packed rows. "Faint" is explained in
// cpu/mask_summary.h. A workgroup takes a band of 32 rows and a stretch of 32 blocks, and each
// thread four of its keys. It writes four words to `summary` [bands, heads, stretches, 4]:
//
//   x, y, z  a bit for each block with a key that is not hidden; nor faint; with a bias other than 0
//   w        a bit for each row with a key that is not faint, or with no key in bounds at all

var<workgroup> found: array<atomic<u32>, 4>;

// Those four bits for a quad of the mask's columns in one row.
fn row_flags(s: Sequence, head: u32, row: u32, quad: u32) -> vec4<bool> {
  let query = row / SUMMARY_GROUP;
  let keys = select(vec2u(), s.first_key + keys_between(s, query, query), query < s.queries);
  let columns = 4u * quad + vec4u(0u, 1u, 2u, 3u);
  let in_bounds = (columns >= keys.xxxx) & (columns < keys.yyyy);
  // The load is always in range, so that it waits for no branch.
  let start = mask_row(s.index, head * SUMMARY_GROUP + row % SUMMARY_GROUP,
                       min(s.first_query + query, params.queries - 1u));
  let bits = mask_quad_bits(start, min(quad, (params.keys - 1u) / 4u));
  let hidden = bits == vec4u(select(MINUS_INFINITY_BITS, 0u, MASK_IS_BOOLEAN));
  var faint = hidden;
  var biased = hidden;
  if !MASK_IS_BOOLEAN {
    faint = (bits >= vec4u(params.faint_bits)) & (bits <= vec4u(MINUS_INFINITY_BITS));
    biased = (bits << vec4u(1u)) != vec4u();
  }
  let is_needed = any(in_bounds & !faint);
  return vec4(any(in_bounds & !hidden), is_needed, any(in_bounds & biased),
              is_needed || keys.x >= keys.y);
}

fn run(workgroup: u32, subgroup_width: u32) {
  let stretch = workgroup % params.stretches;
  let head = workgroup / params.stretches % params.heads;
  let band = workgroup / params.stretches / params.heads;
  let owner = owner_of(Tiles(32u, SUMMARY_GROUP), band);
  let s = sequence_at(owner.x);
  if thread < 4u { atomicStore(&found[thread], 0u); }
  workgroupBarrier();

  var flags = vec3<bool>();
  var rows = 0u;
  for (var first = 0u; first < 32u; first += 8u) {
    for (var i = 0u; i < 8u; i++) {
      let own = row_flags(s, head, 32u * owner.y + first + i, stretch * THREADS + thread);
      flags |= own.xyz;
      rows |= u32(own.w) << (first + i);
    }
  }
  let words = vec4u(vec3u(flags) << vec3u(thread / 8u), rows);
  for (var i = 0u; i < 4u; i++) {
    if words[i] != 0u { atomicOr(&found[i], words[i]); }
  }
  workgroupBarrier();
  if thread < 4u {
    summary_set_bits(summary_row(band, head, stretch), thread, atomicLoad(&found[thread]));
  }
}
