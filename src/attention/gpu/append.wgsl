// Stores new rows of one head in a cache. A team takes a row, and its lanes divide each block.
// A row whose position or page is out of range is dropped, so that it overwrites no other.

const MOST_LEVEL = 127.0;

fn run(workgroup: u32, subgroup_width: u32) {
  let head = workgroup % params.heads;
  let owner = owner_of(Tiles(TEAMS, 1u, false), workgroup / params.heads);
  let s = sequence_at(owner.x);
  let query = owner.y * TEAMS + team_index();
  let source = rows_row(s.q_entry, head, min(s.first_query + query, params.queries - 1u));
  let position = select(s.keys, given_keys(s.index), kv_lengths_PRESENT) - s.queries + query;
  var is_stored = query < s.queries && position < s.padded_keys;
  var place = vec2u();
  if is_stored { place = given_place(s, position); }
  is_stored &= place.x < params.pages;

  for (var first = 0u; first < QUADS; first += BLOCK_QUADS) {
    var scale = 1.0;
    if scales_PRESENT {
      var largest = vec4f();
      for (var quad = lane_index(); quad < BLOCK_QUADS; quad += LANES) {
        largest = max(largest, abs(rows_quad(source, first + quad)));
      }
      largest = team_reduce(MAX, largest, subgroup_width);
      let exact = max(max(largest.x, largest.y), max(largest.z, largest.w)) / MOST_LEVEL;
      let bits = scales_as_stored(bitcast<u32>(exact));
      scale = bitcast<f32>(bits);
      if is_stored && lane_index() == 0u {
        scales_set_bits(scales_row(place.x, head, place.y), first / BLOCK_QUADS, bits);
      }
    }
    for (var quad = lane_index(); is_stored && quad < BLOCK_QUADS; quad += LANES) {
      var values = rows_quad(source, first + quad);
      if scales_PRESENT {
        let levels = round(values / select(scale, 1.0, scale == 0.0));
        values = clamp(levels, vec4f(-MOST_LEVEL), vec4f(MOST_LEVEL));
      }
      cache_set_quad(cache_row(place.x, head, place.y), first + quad, values);
    }
  }
}
