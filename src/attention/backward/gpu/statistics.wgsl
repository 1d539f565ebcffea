// What the backward pass knows of each row before it looks at any key. `statistics` is
// [q's batch, KV heads, planes, packed rows], with these planes:

// The lse, or a level that leaves no weight if that is -inf.
const LEVEL = 0u;
// δ, of backward/call.h.
const DELTA = 1u;
// With DROPOUT, the two words of the row's seed.
const SEED = 2u;
// With MAY_DROWN, the part of the lse that rounding has lost. See kDrownedLse.
const EXCESS = select(2u, 4u, DROPOUT);
const PLANES = EXCESS + u32(MAY_DROWN);

const BLIND_LEVEL = 0x1p126f;

// Where the rows from this query's on start.
fn plane_start(entry: u32, kv_head: u32, plane: u32, query: u32) -> u32 {
  return statistics_row(entry, kv_head, plane) + query * GROUP;
}
