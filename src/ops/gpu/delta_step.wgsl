// All of GatedDelta, where each row is a sequence. A workgroup takes one key head of a row, and the
// value heads that share it in turn, so no other touches its part of a state or a tail.
//
// A team holds four of a state's DV columns, and each lane QUADS quads of their DK.

// The convolved q, k and v.
var<workgroup> convolved: array<vec4f, 2u * KEY_QUADS + VALUE_QUADS>;
var<workgroup> squares: array<f32, TEAMS>;

// Also moves the tail on.
fn convolve(t: u32, quad: u32, load: u32, save: u32) -> vec4f {
  var inputs: array<vec4f, TAPS>;
  if load < params.state_count {
    for (var j = 0u; j < TAIL; j++) { inputs[j] = tails_quad(tails_row(0u, load, j), quad); }
  }
  inputs[TAIL] = qkv_quad(qkv_row(0u, 0u, t), quad);
  var sum = vec4f();
  for (var j = 0u; j < TAPS; j++) { sum += inputs[j] * taps_quad(taps_row(0u, 0u, j), quad); }
  if save < params.state_count {
    for (var j = 0u; j < TAIL; j++) { tails_set_quad(tails_row(0u, save, j), quad, inputs[j + 1u]); }
  }
  return silu(sum);
}

fn run(workgroup: u32, subgroup_width: u32) {
  let t = workgroup / KEY_HEADS;
  let key_head = workgroup % KEY_HEADS;
  let load = loads_bits(loads_row(0u, 0u, 0u), t);
  let save = saves_bits(saves_row(0u, 0u, 0u), t);
  let own = min(team_index(), VALUE_QUADS - 1u);

  for (var member = 0u; member < GROUP; member += 1u) {
    let head = select(key_head * GROUP + member, member * KEY_HEADS + key_head, TILED);
    // Everything is asked of memory before the first barrier, so that the waits overlap.
    var state: array<mat4x4f, QUADS>;
    if load < params.state_count {
      for (var n = 0u; n < QUADS; n++) {
        let quad = min(n * LANES + lane_index(), KEY_QUADS - 1u);
        for (var c = 0u; c < 4u; c++) {
          state[n][c] = states_quad(states_row(load, head, 4u * own + c), quad);
        }
      }
    }
    let gate = gate_quad(gate_row(0u, 0u, t), head * VALUE_QUADS + own);
    let weight = norm_quad(norm_row(0u, 0u, 0u), own);
    let shares = shares_of(t, head);
    let first = select(2u * KEY_QUADS, 0u, member == 0u);
    for (var i = first + thread; i < 2u * KEY_QUADS + VALUE_QUADS; i += THREADS) {
      let of_probe = i / KEY_QUADS * FIRST_KEY + key_head * KEY_QUADS + i % KEY_QUADS;
      let of_value = FIRST_VALUE + head * VALUE_QUADS + i - 2u * KEY_QUADS;
      convolved[i] = convolve(t, select(of_value, of_probe, i < 2u * KEY_QUADS), load, save);
    }
    workgroupBarrier();

    var keys: array<vec4f, QUADS>;
    // q·q, k·k and q·k; then S k and S q.
    var overlaps = vec4f();
    var recalled = vec4f();
    var answer = vec4f();
    for (var n = 0u; n < QUADS; n++) {
      let quad = n * LANES + lane_index();
      if quad < KEY_QUADS {
        let q = convolved[quad];
        keys[n] = convolved[KEY_QUADS + quad];
        overlaps += vec4f(dot(q, q), dot(keys[n], keys[n]), dot(q, keys[n]), 0.0);
        recalled += keys[n] * state[n];
        answer += q * state[n];
      }
    }
    overlaps = team_reduce(SUM, overlaps, subgroup_width);
    recalled = team_reduce(SUM, recalled, subgroup_width);
    answer = team_reduce(SUM, answer, subgroup_width);
    let scales = unit_scale(overlaps);
    let error = convolved[2u * KEY_QUADS + own] - shares.x * scales.y * recalled;
    let change = shares.y * scales.y * error;
    answer = (shares.x * answer + overlaps.z * change) * (scales.x * QUERY_LENGTH);
    if lane_index() == 0u { squares[team_index()] = dot(answer, answer); }
    workgroupBarrier();

    if own == team_index() {
      for (var n = 0u; n < QUADS; n++) {
        let quad = n * LANES + lane_index();
        if save < params.state_count && quad < KEY_QUADS {
          for (var c = 0u; c < 4u; c++) {
            states_set_quad(states_row(save, head, 4u * own + c), quad,
                            shares.x * state[n][c] + change[c] * keys[n]);
          }
        }
      }
      var total = 0.0;
      for (var i = 0u; i < VALUE_QUADS; i++) { total += squares[i]; }
      let scale = rms_scale(total, 4u * VALUE_QUADS, params.epsilon);
      if lane_index() == 0u {
        out_set_quad(out_row(0u, 0u, t), head * VALUE_QUADS + own,
                     answer * scale * weight * silu(gate));
      }
    }
  }
}
