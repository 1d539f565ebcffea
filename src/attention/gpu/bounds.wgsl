// The keys that causal and the windows leave to a sequence's queries.

fn position_in(s: Sequence, query: u32) -> i32 { return i32(query + s.keys) - i32(s.queries); }

// The first key within the bounds of either query, and the end of them.
fn keys_between(s: Sequence, first_query: u32, last_query: u32) -> vec2u {
  let range = vec2i(position_in(s, first_query) - i32(params.left),
                    position_in(s, last_query) + i32(params.right) + 1);
  return vec2u(clamp(range, vec2i(), vec2i(i32(s.keys))));
}
