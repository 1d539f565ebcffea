// What choose.wgsl reports of a row: log-probabilities, from the logits as they were given.

const NO_TOKEN = 0xffffffffu;

fn logit_of(rule: Rule, token: u32) -> f32 {
  let bits = logits_bits(logits_row(0u, 0u, rule.row), min(token, params.logits.width - 1u));
  return select(bitcast<f32>(bits), LOWEST, bits == MINUS_INFINITY_BITS);
}

fn log_sum_exp(rule: Rule, top_logit: f32, subgroup_width: u32) -> f32 {
  var sum = 0.0;
  for (var chunk = thread; chunk < params.chunks; chunk += THREADS) {
    sum += summary(rule, chunk).z * exp(max(summary(rule, chunk).y - top_logit, -100.0));
  }
  return top_logit + log(everyones(SUM, sum, subgroup_width));
}

fn report_pair(rule: Rule, pair: u32, token: u32, normaliser: f32) {
  if !report_PRESENT || thread != 0u { return; }
  let row = report_row(0u, 0u, rule.row);
  let logprob = logit_of(rule, token) - normaliser;
  if 2u * pair < params.report_width { report_set_bits(row, 2u * pair, bitcast<u32>(logprob)); }
  if 2u * pair + 1u < params.report_width {
    report_set_bits(row, 2u * pair + 1u, bitcast<u32>(f32(i32(token))));
  }
}

// The thread's likeliest token of those that rank after `last`.
fn own_next(rule: Rule, last: Candidate) -> Candidate {
  var best = Candidate(LOWEST, NO_TOKEN);
  for (var chunk = thread; chunk < params.chunks; chunk += THREADS) {
    if summary(rule, chunk).y <= best.value { continue; }
    for (var token = chunk * CHUNK; token < min((chunk + 1u) * CHUNK, params.logits.width);
         token++) {
      let logit = logit_of(rule, token);
      let is_later = logit < last.value || (logit == last.value && token > last.token);
      if is_later && logit > best.value { best = Candidate(logit, token); }
    }
  }
  return best;
}

// Each thread offers its likeliest token, and only the one whose offer is taken looks again.
fn report_alternatives(rule: Rule, normaliser: f32, subgroup_width: u32) {
  var last = Candidate(-LOWEST, 0u);
  var offer = last;
  for (var pair = 1u; pair <= rule.alternatives; pair++) {
    if offer.token == last.token && offer.token != NO_TOKEN { offer = own_next(rule, last); }
    last = winner_of(offer, subgroup_width);
    report_pair(rule, pair, select(last.token, NO_TOKEN, last.value == LOWEST), normaliser);
  }
}
