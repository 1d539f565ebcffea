// Where a sequence lies in its tensors: see placement.h. Every length, offset and page number is
// held to its range here, so a wrong one gives wrong numbers but never an index out of bounds.

struct Sequence {
  index: u32,
  // How many are in use.
  queries: u32,
  keys: u32,
  // How many there is room for.
  padded_queries: u32,
  padded_keys: u32,
  // Where it starts in q, on the axes of batch and rows, and unless it is paged, in k.
  q_entry: u32,
  first_query: u32,
  kv_entry: u32,
  first_key: u32,
}

fn held_to(bits: u32, most: u32) -> u32 { return u32(clamp(i32(bits), 0, i32(most))); }

fn query_offset(index: u32) -> u32 {
  return held_to(q_offsets_bits(q_offsets_row(0u, 0u, 0u), index), params.queries * min(index, 1u));
}

fn key_offset(index: u32) -> u32 {
  return held_to(kv_offsets_bits(kv_offsets_row(0u, 0u, 0u), index), params.keys);
}

fn given_keys(index: u32) -> u32 { return kv_lengths_bits(kv_lengths_row(0u, 0u, 0u), index); }

fn sequence_at(index: u32) -> Sequence {
  var s = Sequence(index, params.queries, params.keys, params.queries, params.keys, index, 0u,
                   index, 0u);
  if q_offsets_PRESENT {
    s.q_entry = 0u;
    s.first_query = query_offset(index);
    s.queries = max(query_offset(index + 1u), s.first_query) - s.first_query;
    s.padded_queries = select(s.queries, params.queries - s.first_query, index + 1u == params.batch);
  }
  if kv_offsets_PRESENT {
    s.kv_entry = 0u;
    s.first_key = key_offset(index);
    s.keys = max(key_offset(index + 1u), s.first_key) - s.first_key;
    s.padded_keys = s.keys;
  }
  if q_lengths_PRESENT {
    s.queries = held_to(q_lengths_bits(q_lengths_row(0u, 0u, 0u), index), s.queries);
  }
  if kv_lengths_PRESENT { s.keys = held_to(given_keys(index), s.keys); }
  return s;
}

// Work is dealt out in tiles of `rows` rows, of which each query has `group`. Each tile has a slot,
// and their number must not depend on the offsets: so a packed sequence starts at the slot of its
// first row, plus one for each sequence before it. That leaves a few slots spare.
struct Tiles {
  rows: u32,
  group: u32,
  // Whether the rows are keys instead.
  of_keys: bool,
}

fn is_packed(tiles: Tiles) -> bool { return select(q_offsets_PRESENT, kv_offsets_PRESENT, tiles.of_keys); }

// For tiles of queries.
fn slot_of(tiles: Tiles, s: Sequence, tile: u32) -> u32 {
  if q_offsets_PRESENT { return s.first_query * tiles.group / tiles.rows + s.index + tile; }
  return tile * params.batch + s.index;
}

// The sequence's index, and the tile of it.
fn owner_of(tiles: Tiles, slot: u32) -> vec2u {
  if !is_packed(tiles) { return vec2u(slot % params.batch, slot / params.batch); }
  var found = vec2u();
  for (var step = 1u << firstLeadingBit(params.batch); step > 0u; step >>= 1u) {
    let index = min(found.x + step, params.batch - 1u);
    let offset = select(query_offset(index), key_offset(index), tiles.of_keys);
    let first = offset * tiles.group / tiles.rows + index;
    if first <= slot { found = vec2u(index, first); }
  }
  return vec2u(found.x, slot - found.y);
}

// The entry and the row of the cache that hold a key. The entry may be no page of the pool.
fn given_place(s: Sequence, key: u32) -> vec2u {
  if !page_table_PRESENT { return vec2u(s.kv_entry, s.first_key + key); }
  let size = select(PAGE_KEYS, params.page_keys, PAGE_KEYS == 0u);
  return vec2u(page_table_bits(page_table_row(0u, 0u, s.index), key / size), key % size);
}

fn place_of(s: Sequence, key: u32) -> vec2u {
  let place = given_place(s, key);
  return vec2u(select(place.x, min(place.x, params.pages - 1u), page_table_PRESENT), place.y);
}
