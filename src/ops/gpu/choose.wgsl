// The second half of sampling, in one workgroup. Nothing is sorted: top-k and top-p each become the
// lowest score that they keep, found by narrowing an interval with four pivots a pass. The token is
// then the kept one whose score plus Gumbel noise is largest. A pass reads only the chunks whose
// best score reaches its lowest pivot, and after the first few that is a handful.

const LOWEST = -0x1.fffffep127f;
// Gumbel noise from 32 bits lies between -3.2 and 22.9, so a token this far behind cannot win.
const NOISE_RANGE = 27.0;

var<workgroup> search_over: u32;

fn everyones(operation: bool, own: f32, subgroup_width: u32) -> f32 {
  return team_reduce(operation, vec4f(own), subgroup_width).x;
}

fn summary(chunk: u32) -> vec4f { return summaries_quad(summaries_row(0u, 0u, 0u), chunk); }

fn mass_of(scores: vec4f, top: f32) -> vec4f {
  return exp(max(scores - top, vec4f(-100.0 * params.temperature)) / params.temperature);
}

// The integers that order floats.
fn rank_of(score: f32) -> u32 {
  let bits = bitcast<u32>(score);
  return select(bits | 0x80000000u, ~bits, bits >= 0x80000000u);
}

fn score_of(ranks: vec4u) -> vec4f {
  return bitcast<vec4f>(select(~ranks, ranks & vec4u(0x7fffffffu), ranks >= vec4u(0x80000000u)));
}

// For each of four rising pivots, the tokens that score at least that.
struct Tally {
  counts: vec4f,
  masses: vec4f,
}

fn tally(pivots: vec4f, top: f32, subgroup_width: u32) -> Tally {
  var own = Tally();
  for (var chunk = thread; chunk < params.chunks; chunk += THREADS) {
    if summary(chunk).x < pivots.x { continue; }
    for (var i = 0u; i < CHUNK_QUADS; i++) {
      let scores = scores_quad(scores_row(0u, 0u, chunk), i);
      let reached = mat4x4f(step(pivots, scores.xxxx), step(pivots, scores.yyyy),
                            step(pivots, scores.zzzz), step(pivots, scores.wwww));
      own.counts += reached * vec4f(1.0);
      own.masses += reached * mass_of(scores, top);
    }
  }
  return Tally(team_reduce(SUM, own.counts, subgroup_width),
               team_reduce(SUM, own.masses, subgroup_width));
}

// A score from `least` up that keeps the fewest tokens whose count, or mass, reaches `goal`.
fn cutoff(by_mass: bool, goal: f32, least: f32, top: f32, subgroup_width: u32) -> f32 {
  // The tokens from `low` up reach the goal, and those from `high` up do not.
  var low = rank_of(least);
  var high = rank_of(top) + 1u;
  var low_count = 1e9;
  var high_count = 0.0;
  loop {
    if thread == 0u {
      let exact = low_count == high_count + 1.0 || (!by_mass && low_count == goal);
      search_over = u32(exact || high - low <= 1u);
    }
    if workgroupUniformLoad(&search_over) != 0u { break; }
    let ranks = min(low + max((high - low) / 5u, 1u) * vec4u(1u, 2u, 3u, 4u), vec4u(high - 1u));
    let found = tally(score_of(ranks), top, subgroup_width);
    let reached = select(found.counts, found.masses, by_mass) >= vec4f(goal);
    for (var i = 0u; i < 4u; i++) {
      if reached[i] {
        low = ranks[i];
        low_count = found.counts[i];
      }
      if !reached[3u - i] {
        high = ranks[3u - i];
        high_count = found.counts[3u - i];
      }
    }
  }
  return score_of(vec4u(low)).x;
}

// As in operand.cpp.
fn mix_bits(input: u32) -> u32 {
  var bits = (input ^ (input >> 16u)) * 0x85ebca6bu;
  bits = (bits ^ (bits >> 13u)) * 0xc2b2ae35u;
  return bits ^ (bits >> 16u);
}

fn gumbel_noise(key: u32, token: u32) -> f32 {
  let bits = mix_bits(mix_bits(token + key) ^ key);
  let u = (f32(bits) + 0.5) * 0x1p-32f;
  // -log(1 - u). A GPU's log is only absolutely accurate near 1, and the winners come from there.
  let series = u * (1.0 + u * (0.5 + u * (1.0 / 3 + u * 0.25)));
  return -log(select(-log((f32(~bits) + 0.5) * 0x1p-32f), series, u < 0.03));
}

// The lowest token among those from `least` up with the best draw.
fn draw(least: f32, top: f32, position: u32, subgroup_width: u32) -> u32 {
  let key = mix_bits(params.seed + position);
  var best = LOWEST;
  var chosen = 0u;
  for (var chunk = thread; chunk < params.chunks; chunk += THREADS) {
    if summary(chunk).x < least { continue; }
    var kept = 0u;
    for (var i = 0u; i < CHUNK_QUADS; i++) {
      let reached = scores_quad(scores_row(0u, 0u, chunk), i) >= vec4f(least);
      kept |= dot(vec4u(reached), vec4u(1u, 2u, 4u, 8u)) << (4u * i);
    }
    for (; kept != 0u; kept &= kept - 1u) {
      let place = firstTrailingBit(kept);
      let token = chunk * 4u * CHUNK_QUADS + place;
      var value = 0.0;
      if !GREEDY {
        let score = scores_quad(scores_row(0u, 0u, chunk), place / 4u)[place % 4u];
        value = (score - top) / params.temperature + gumbel_noise(key, token);
      }
      if value > best {
        best = value;
        chosen = token;
      }
    }
  }
  let wins = best == everyones(MAX, best, subgroup_width);
  let lowest = -everyones(MAX, select(LOWEST, -f32(chosen), wins), subgroup_width);
  return min(u32(lowest), params.logits.width - 1u);
}

fn log_sum_exp(top_logit: f32, subgroup_width: u32) -> f32 {
  var sum = 0.0;
  for (var chunk = thread; chunk < params.chunks; chunk += THREADS) {
    sum += summary(chunk).z * exp(max(summary(chunk).y - top_logit, -100.0));
  }
  return top_logit + log(everyones(SUM, sum, subgroup_width));
}

fn run(workgroup: u32, subgroup_width: u32) {
  var own = vec4f(LOWEST);
  for (var chunk = thread; chunk < params.chunks; chunk += THREADS) {
    own = max(own, summary(chunk));
  }
  let tops = team_reduce(MAX, vec4f(own.xy, -own.x, own.w), subgroup_width);
  let top = tops.x;

  var least = top;
  if !GREEDY {
    least = LOWEST;
    if params.top_k > 0u {
      // Every thread has a token at or above the least of their best scores.
      if params.top_k <= THREADS { least = -tops.z; }
      least = cutoff(false, f32(params.top_k), least, top, subgroup_width);
    }
    least = max(least, top - NOISE_RANGE * params.temperature);
    if params.top_p < 1.0 {
      let total = tally(vec4f(least), top, subgroup_width).masses.x;
      least = cutoff(true, params.top_p * total, least, top, subgroup_width);
    }
  }

  let position = position_of(0u, 0u);
  let token = draw(least, top, position, subgroup_width);
  var normaliser = 0.0;
  if logprob_PRESENT { normaliser = log_sum_exp(tops.y, subgroup_width); }
  if thread == 0u && position < params.tokens.width {
    let broken = tops.w > 0.0 || tops.y == LOWEST || top == LOWEST;
    tokens_set_bits(tokens_row(0u, 0u, 0u), position, select(token, 0xffffffffu, broken));
    let logit = bitcast<f32>(logits_bits(logits_row(0u, 0u, 0u), token));
    logprob_set_bits(logprob_row(0u, 0u, 0u), 0u, bitcast<u32>(logit - normaliser));
  }
}
