// Norms and gates `out` in place, and saves the tails. A team takes one value head of one row.

fn save_tail(t: u32, head: u32) {
  let save = saves_bits(saves_row(0u, 0u, 0u), t);
  if save >= params.state_count { return; }
  let note = prepared_quad(prepared_row(0u, 0u, t), FIRST_NOTE);
  let sequence = min(u32(note.w), params.sequences - 1u);
  let before = t - min(first_row_of(sequence), t);
  for (var quad = head * LANES + lane_index(); quad < FIRST_OVERLAP; quad += VALUE_HEADS * LANES) {
    var tail: array<vec4f, TAIL>;
    for (var j = 0u; j < TAIL; j++) {
      if before + 1u + j >= TAIL {
        tail[j] = qkv_quad(qkv_row(0u, 0u, t + 1u + j - TAIL), quad);
      } else {
        tail[j] = prepared_quad(loaded_tail_row(sequence, before + 1u + j), quad);
      }
    }
    for (var j = 0u; j < TAIL; j++) { tails_set_quad(tails_row(0u, save, j), quad, tail[j]); }
  }
}

fn run(workgroup: u32, subgroup_width: u32) {
  let item = workgroup * TEAMS + team_index();
  let t = item / VALUE_HEADS;
  let head = item % VALUE_HEADS;
  let quad = head * VALUE_QUADS + lane_index();
  let is_padding = t >= first_row_of(params.sequences);
  var answer = vec4f();
  var factor = vec4f();
  if !is_padding && lane_index() < VALUE_QUADS {
    answer = out_quad(out_row(0u, 0u, t), quad);
    factor = norm_quad(norm_row(0u, 0u, 0u), lane_index()) *
             silu(gate_quad(gate_row(0u, 0u, t), quad));
  }
  let squares = team_reduce(SUM, vec4f(dot(answer, answer)), subgroup_width).x;
  if !is_padding {
    answer *= factor * rms_scale(squares, 4u * VALUE_QUADS, params.epsilon);
    save_tail(t, head);
  }
  if t < params.rows && lane_index() < VALUE_QUADS {
    out_set_quad(out_row(0u, 0u, t), quad, answer);
  }
}
