// What a call's options do to scores. The kernel's `Task` has a sequence, a KV head, and the last
// packed row and the end of the keys that may be read.

fn position_of(task: Task, row: u32) -> i32 { return position_in(task.sequence, row / GROUP); }

// One of q and k is multiplied by params.scale. The other takes the second step of a tiny scale.
fn with_rest_of_scale(quad: vec4f) -> vec4f {
  return select(quad, quad * abs(params.scale), TINY_SCALE);
}

// softcap · tanh(scores / softcap). The built-in tanh gives NaN for large arguments on some GPUs,
// and loses digits near 0. The reciprocal of the largest caps would be flushed to 0, but four times
// it is not; the clamp keeps compilers from joining the two factors again.
fn capped(scores: vec4f) -> vec4f {
  let x = 0.25 * clamp(scores * params.four_over_softcap, vec4f(-80.0), vec4f(80.0));
  let near = clamp(x, vec4f(-0.25), vec4f(0.25));
  let s = near * near;
  let series = s * (-1.0 / 3 + s * (2.0 / 15 + s * (-17.0 / 315 + s * 62.0 / 2835)));
  let decay = weights_of(-2.0 * abs(x));
  let far = sign(x) * (1.0 - decay) / (1.0 + decay);
  return select(params.softcap * far, scores + scores * series, x == near);
}

fn slope_of(task: Task, row: u32) -> f32 {
  let start = alibi_slopes_row(0u, 0u, task.sequence.index);
  return bitcast<f32>(alibi_slopes_bits(start, head_of(task.kv_head, row)));
}

fn masked(task: Task, score: f32, row: u32, key: u32) -> f32 {
  let s = task.sequence;
  let held = min(row, task.last_row);
  let start = mask_row(s.index, head_of(task.kv_head, held), s.first_query + held / GROUP);
  let bits = mask_bits(start, s.first_key + min(key, task.keys_end - 1u));
  if MASK_IS_BOOLEAN { return select(score, HIDDEN, bits == 0u); }
  let sum = score + bitcast<f32>(bits);
  return select(select(sum, FLOOR, sum < FLOOR), HIDDEN, bits == MINUS_INFINITY_BITS);
}

// How far each of four keys lies after its row's position.
fn ahead_of(task: Task, rows: vec4u, keys: vec4u) -> vec4i {
  return vec4i(keys) - (position_of(task, 0u) + vec4i(rows / GROUP));
}

// Applies ALiBi, and perhaps the mask, to the scores of four (row, key) pairs.
fn biased(task: Task, given: vec4f, rows: vec4u, keys: vec4u, is_masked: bool) -> vec4f {
  var scores = given;
  if alibi_slopes_PRESENT {
    scores -= abs(vec4f(ahead_of(task, rows, keys))) *
              vec4f(slope_of(task, rows.x), slope_of(task, rows.y), slope_of(task, rows.z),
                    slope_of(task, rows.w));
  }
  if mask_PRESENT && is_masked {
    scores = vec4f(masked(task, scores.x, rows.x, keys.x), masked(task, scores.y, rows.y, keys.y),
                   masked(task, scores.z, rows.z, keys.z), masked(task, scores.w, rows.w, keys.w));
  }
  return scores;
}

fn is_in_bounds(task: Task, rows: vec4u, keys: vec4u) -> vec4<bool> {
  let ahead = ahead_of(task, rows, keys);
  return (keys < vec4u(task.keys_end)) & (ahead <= vec4i(i32(params.right))) &
         (ahead >= vec4i(-i32(params.left)));
}
