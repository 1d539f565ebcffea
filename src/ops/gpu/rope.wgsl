// A team takes one head of one token, and each lane four of its pairs. Every tensor is bound with
// its last axis as [2, D/2], so a pair is the same place in two rows.
//
// The heads of a token are the queries, then the keys and values of the KV heads that are bound.

fn run(workgroup: u32, subgroup_width: u32) {
  let per_token = params.query_heads + 2u * params.cached_heads;
  let item = workgroup * TEAMS + team_index();
  let t = min(item / per_token, params.rows - 1u);
  let is_query = item % per_token < params.query_heads;
  let slot = item % per_token - params.query_heads;
  let is_key = slot < params.cached_heads;
  let cached = select(slot - params.cached_heads, slot, is_key);
  let head = select(select(params.first_value, params.first_key, is_key) + cached,
                    item % per_token, is_query);
  let quad = min(lane_index(), QUADS - 1u);
  let position = position_of(t, params.rows);
  let place = select(position, cache_rows_bits(cache_rows_row(0u, 0u, 0u), t), cache_rows_PRESENT);

  var first = x_quad(x_row(t, head, 0u), quad);
  var second = x_quad(x_row(t, head, 1u), quad);
  if query_norm_PRESENT || key_norm_PRESENT {
    let own = select(0.0, dot(first, first) + dot(second, second), lane_index() < QUADS);
    let squares = team_reduce(SUM, vec4f(own), subgroup_width).x;
    if query_norm_PRESENT && is_query {
      let scale = rms_scale(squares, 2u * params.x.width, params.query_epsilon);
      first *= scale * query_norm_quad(query_norm_row(0u, 0u, 0u), quad);
      second *= scale * query_norm_quad(query_norm_row(0u, 0u, 1u), quad);
    } else if key_norm_PRESENT && is_key {
      let scale = rms_scale(squares, 2u * params.x.width, params.key_epsilon);
      first *= scale * key_norm_quad(key_norm_row(0u, 0u, 0u), quad);
      second *= scale * key_norm_quad(key_norm_row(0u, 0u, 1u), quad);
    }
  }
  let is_in_range = position < params.rotated_positions &&
                    (!keys_PRESENT || place < params.cached_rows);
  if item / per_token > t || lane_index() > quad || !is_in_range { return; }

  let cosine = rotations_quad(rotations_row(0u, position, 0u), quad);
  let sine = rotations_quad(rotations_row(0u, position, 1u), quad);
  let plain = mat2x4f(first, second);
  let turned = mat2x4f(first * cosine - second * sine, second * cosine + first * sine);
  for (var side = 0u; side < 2u; side++) {
    if is_query {
      out_set_quad(out_row(t, head, side), quad, turned[side]);
    } else if is_key {
      keys_set_quad(keys_row(cached, place, side), quad, turned[side]);
    } else {
      values_set_quad(values_row(cached, place, side), quad, plain[side]);
    }
  }
}
