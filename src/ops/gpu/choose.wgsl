// The second half of sampling, a workgroup for each row. Nothing is sorted: top-k and top-p become
// the lowest score that they keep, found by narrowing an interval with four pivots a pass. The
// token is the kept one whose score plus Gumbel noise is largest. A pass reads only the chunks whose
// best score reaches its lowest pivot, and after the first few that is a handful.

// Gumbel noise from 32 bits lies between -3.2 and 22.9, so a token this far behind cannot win.
const NOISE_RANGE = 27.0;

var<workgroup> search_over: u32;

fn everyones(operation: bool, own: f32, subgroup_width: u32) -> f32 {
  return team_reduce(operation, vec4f(own), subgroup_width).x;
}

fn summary(rule: Rule, chunk: u32) -> vec4f {
  return summaries_quad(summaries_row(0u, 0u, rule.row), chunk);
}

fn mass_of(rule: Rule, scores: vec4f, top: f32) -> vec4f {
  return exp(max(scores - top, vec4f(-100.0 * rule.temperature)) / rule.temperature);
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

fn tally(rule: Rule, pivots: vec4f, top: f32, subgroup_width: u32) -> Tally {
  var own = Tally();
  for (var chunk = thread; chunk < params.chunks; chunk += THREADS) {
    if summary(rule, chunk).x < pivots.x { continue; }
    for (var i = 0u; i < CHUNK_QUADS; i++) {
      let scores = scores_quad(scores_row(0u, rule.row, chunk), i);
      let reached = mat4x4f(step(pivots, scores.xxxx), step(pivots, scores.yyyy),
                            step(pivots, scores.zzzz), step(pivots, scores.wwww));
      own.counts += reached * vec4f(1.0);
      own.masses += reached * mass_of(rule, scores, top);
    }
  }
  return Tally(team_reduce(SUM, own.counts, subgroup_width),
               team_reduce(SUM, own.masses, subgroup_width));
}

// A score from `least` up that keeps the fewest tokens whose count, or mass, reaches `goal`.
fn cutoff(rule: Rule, by_mass: bool, goal: f32, least: f32, top: f32,
          subgroup_width: u32) -> f32 {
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
    let found = tally(rule, score_of(ranks), top, subgroup_width);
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

// As in sampling.cpp.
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

struct Candidate {
  value: f32,
  token: u32,
}

// The workgroup's best, and of a tie the lowest token.
fn winner_of(own: Candidate, subgroup_width: u32) -> Candidate {
  let best = everyones(MAX, own.value, subgroup_width);
  let lowest = -everyones(MAX, select(LOWEST, -f32(own.token), own.value == best), subgroup_width);
  return Candidate(best, min(u32(lowest), params.logits.width - 1u));
}

// The token with the best draw among those from `least` up.
fn draw(rule: Rule, least: f32, top: f32, subgroup_width: u32) -> u32 {
  let key = mix_bits(rule.seed + rule.position);
  var best = Candidate(LOWEST, 0u);
  for (var chunk = thread; chunk < params.chunks; chunk += THREADS) {
    if summary(rule, chunk).x < least { continue; }
    let start = scores_row(0u, rule.row, chunk);
    var kept = 0u;
    for (var i = 0u; i < CHUNK_QUADS; i++) {
      kept |= dot(vec4u(scores_quad(start, i) >= vec4f(least)), vec4u(1u, 2u, 4u, 8u)) << (4u * i);
    }
    for (; kept != 0u; kept &= kept - 1u) {
      let place = firstTrailingBit(kept);
      var own = Candidate(0.0, chunk * CHUNK + place);
      if rule.temperature > 0.0 {
        let score = scores_quad(start, place / 4u)[place % 4u];
        own.value = (score - top) / rule.temperature + gumbel_noise(key, own.token);
      }
      if own.value > best.value { best = own; }
    }
  }
  return winner_of(best, subgroup_width).token;
}

// The lowest score that may be drawn. Every thread has a token that reaches `reached_by_all`.
fn lowest_kept(rule: Rule, top: f32, reached_by_all: f32, subgroup_width: u32) -> f32 {
  var least = LOWEST;
  if rule.top_k > 0u && rule.top_k < params.logits.width {
    if rule.top_k <= THREADS { least = reached_by_all; }
    least = cutoff(rule, false, f32(rule.top_k), least, top, subgroup_width);
  }
  least = max(least, top - NOISE_RANGE * rule.temperature);
  if rule.top_p < 1.0 {
    let total = tally(rule, vec4f(least), top, subgroup_width).masses.x;
    least = cutoff(rule, true, rule.top_p * total, least, top, subgroup_width);
  }
  if rule.min_p > 0.0 { least = max(least, top + min(log(rule.min_p), 0.0) * rule.temperature); }
  return least;
}

fn run(row: u32, subgroup_width: u32) {
  let rule = rule_at(row);
  if is_padding(rule) || rule.position >= params.tokens.width { return; }
  var own = vec4f(LOWEST);
  for (var chunk = thread; chunk < params.chunks; chunk += THREADS) {
    own = max(own, summary(rule, chunk));
  }
  let tops = team_reduce(MAX, vec4f(own.xy, -own.x, own.w), subgroup_width);

  var least = tops.x;
  if rule.temperature > 0.0 { least = lowest_kept(rule, tops.x, -tops.z, subgroup_width); }
  var token = draw(rule, least, tops.x, subgroup_width);
  if rule.is_given { token = token_at(rule, rule.position); }
  if tops.w > 0.0 || tops.y == LOWEST || tops.x == LOWEST { token = NO_TOKEN; }
  if thread == 0u && !rule.is_given {
    tokens_set_bits(tokens_row(0u, 0u, rule.history), rule.position, token);
  }
  if report_PRESENT {
    let normaliser = log_sum_exp(rule, tops.y, subgroup_width);
    report_pair(rule, 0u, token, normaliser);
    report_alternatives(rule, normaliser, subgroup_width);
  }
}
