// Writes the words of extremes.wgsl for q, k and v.

fn note_operand(operand: u32, magnitude: f32) {
  note_extreme(LARGEST_OPERANDS + operand, size_bits(magnitude));
  note_extreme(LEAST_OPERANDS + operand, select(~size_bits(magnitude), 0u, magnitude == 0.0));
}

fn run(workgroup: u32, subgroup_width: u32) {
  let chunk = chunk_of(workgroup);
  let s = chunk.sequence;
  let rows = s.queries * GROUP;
  let end = select(0u, max(rows, s.keys), min(rows, s.keys) > 0u);
  start_extremes();
  for (var first = chunk.index * TEAMS; first < end; first += params.chunks * TEAMS) {
    let row = min(first + team_index(), rows - 1u);
    let key = s.first_key + min(first + team_index(), s.keys - 1u);
    let query = q_row(s.q_entry, head_of(chunk.kv_head, row), s.first_query + row / GROUP);
    var own = vec4f();
    let widest = max(params.q.width, params.v.width);
    for (var octet = lane_index(); 8u * octet < widest; octet += LANES) {
      let of_depth = min(octet, (params.q.width - 1u) / 8u);
      let values =
          v_octet(v_row(s.kv_entry, chunk.kv_head, key), min(octet, (params.v.width - 1u) / 8u));
      own = max(own, vec4f(magnitude_of(q_octet(query, of_depth)),
                           magnitude_of(k_octet(k_row(s.kv_entry, chunk.kv_head, key), of_depth)),
                           magnitude_of(values), 0.0));
    }
    let magnitudes = team_reduce(MAX, own, subgroup_width);
    for (var operand = 0u; operand < 3u; operand++) { note_operand(operand, magnitudes[operand]); }
  }
  write_extremes(chunk, LARGEST_OPERANDS, EXTREMES);
}
