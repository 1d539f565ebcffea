// Writes what statistics.wgsl describes, and any extremes that follow from it.

// This lane's share of the weights of a row whose mask drowns its scores.
fn drowned_weights(chunk: Chunk, row: u32, level: f32) -> f32 {
  let s = chunk.sequence;
  let keys = keys_between(s, row / GROUP, row / GROUP);
  let start = mask_row(s.index, head_of(chunk.kv_head, row), s.first_query + row / GROUP);
  var sum = 0.0;
  for (var key = keys.x + lane_index(); key < keys.y; key += LANES) {
    sum += weights_of(vec4f(min(logit_of(mask_bits(start, s.first_key + key)) - level, 0.0))).x;
  }
  return sum;
}

// This lane's share of dout · out, and of the magnitudes in dout.
fn sums_of(entry: u32, head: u32, query: u32) -> vec2f {
  var sums = vec2f();
  for (var octet = lane_index(); 2u * octet < VALUE_QUADS; octet += LANES) {
    let gradient = dout_octet(dout_row(entry, head, query), octet);
    sums += vec2f(octet_dot(gradient, out_octet(out_row(entry, head, query), octet)),
                  dot(abs(gradient[0]) + abs(gradient[1]), vec4f(1.0)));
  }
  return sums;
}

fn set_plane(chunk: Chunk, plane: u32, row: u32, bits: u32) {
  let s = chunk.sequence;
  statistics_set_bits(plane_start(s.q_entry, chunk.kv_head, plane, s.first_query), row, bits);
}

fn run(workgroup: u32, subgroup_width: u32) {
  let chunk = chunk_of(workgroup);
  let s = chunk.sequence;
  let rows = s.padded_queries * GROUP;
  start_extremes();
  for (var first = chunk.index * TEAMS; first < rows; first += params.chunks * TEAMS) {
    let row = min(first + team_index(), rows - 1u);
    let head = head_of(chunk.kv_head, row);
    let query = s.first_query + row / GROUP;
    let lse = lse_bits(lse_row(0u, s.q_entry, head), query);
    let is_blind = lse == MINUS_INFINITY_BITS;
    let is_used = row < s.queries * GROUP;
    let level = select(logit_of(lse), BLIND_LEVEL, is_blind);
    var own = vec4f(select(vec2f(), sums_of(s.q_entry, head, query), is_used), 0.0, 0.0);
    if MAY_DROWN && is_used && level < params.drowned_lse {
      own.z = drowned_weights(chunk, row, level);
    }
    let sums = team_reduce(SUM, own, subgroup_width);

    let dlse = bitcast<f32>(dlse_bits(dlse_row(0u, s.q_entry, head), query));
    let delta = select(sums.x - dlse, 0.0, is_blind);
    note_extreme(LARGEST_DOUT, size_bits(sums.y));
    note_extreme(LARGEST_DELTA, size_bits(delta));
    if lane_index() == 0u {
      set_plane(chunk, LEVEL, row, bitcast<u32>(level));
      set_plane(chunk, DELTA, row, bitcast<u32>(delta));
      if MAY_DROWN { set_plane(chunk, EXCESS, row, bitcast<u32>(log(max(sums.z, 1.0)))); }
      if DROPOUT {
        let seeds = row_seeds(s, chunk.kv_head, vec4u(row));
        set_plane(chunk, SEED, row, seeds.starts.x);
        set_plane(chunk, SEED + 1u, row, seeds.salts.x);
      }
    }
  }
  write_extremes(chunk, 0u, LARGEST_OPERANDS);
}
