// The first half of sampling, spread over the GPU: applies the biases, the penalties and the masks,
// and sums up each chunk of the vocabulary so that choose.wgsl can skip nearly all of them. A thread
// takes a chunk of one row.
//
// scores [rows, chunks, CHUNK] are padded with LOWEST. A summary is the chunk's best score, its
// largest logit, its sum of e^(logit - largest), and whether it holds a NaN or +inf.

const EXPONENT_BITS = 0x7f800000u;
const OWN_TOKENS = THREADS * CHUNK;

// For each of the workgroup's tokens, from the lowest bit up: the number of its bias, counted from
// 1; whether it was seen; and how often it is in the reply. Neighbouring threads' are neighbours.
var<workgroup> marks: array<atomic<u32>, OWN_TOKENS>;
const SEEN = 1u << 11u;
const IN_REPLY = 1u << 12u;

fn add_marks(rule: Rule, first_token: u32) {
  // wgpu-native does not zero workgroup memory, although WGSL promises it.
  for (var at = thread; at < OWN_TOKENS; at += THREADS) { atomicStore(&marks[at], 0u); }
  workgroupBarrier();
  for (var at = thread; at < min(rule.position, params.tokens.width); at += THREADS) {
    let token = token_at(rule, at) - first_token;
    if token >= OWN_TOKENS { continue; }
    atomicOr(&marks[mark_index(token)], SEEN);
    if at >= rule.reply_start { atomicAdd(&marks[mark_index(token)], IN_REPLY); }
  }
  for (var at = thread; at < rule.biases; at += THREADS) {
    let token = bias_word(rule, 2u * at) - first_token;
    if token < OWN_TOKENS { atomicOr(&marks[mark_index(token)], at + 1u); }
  }
  workgroupBarrier();
}

fn mark_index(own_token: u32) -> u32 { return own_token % CHUNK * THREADS + own_token / CHUNK; }

fn bias_word(rule: Rule, index: u32) -> u32 {
  return biases_bits(biases_row(0u, 0u, rule.history), index);
}

fn marked(rule: Rule, logit: f32, own_token: u32) -> f32 {
  let mark = atomicLoad(&marks[mark_index(own_token)]);
  if mark == 0u || logit == LOWEST { return logit; }
  var score = logit;
  if mark % SEEN != 0u { score += bitcast<f32>(bias_word(rule, 2u * (mark % SEEN) - 1u)); }
  if (mark & SEEN) != 0u {
    score = select(score / rule.repetition_penalty, score * rule.repetition_penalty, score < 0.0);
  }
  let count = f32(mark / IN_REPLY);
  return max(score - min(count, 1.0) * rule.presence_penalty - count * rule.frequency_penalty,
             LOWEST);
}

fn is_allowed(token: u32) -> bool {
  return allowed_bits(allowed_row(0u, 0u, 0u), min(token, params.logits.width - 1u)) != 0u;
}

fn masked(scores: vec4f, token: u32) -> vec4f {
  let kept = vec4(is_allowed(token), is_allowed(token + 1u), is_allowed(token + 2u),
                  is_allowed(token + 3u));
  return select(vec4f(LOWEST), scores, kept);
}

fn largest(values: vec4f) -> f32 { return max(max(values.x, values.y), max(values.z, values.w)); }

fn run(workgroup: u32, subgroup_width: u32) {
  let rule = rule_at(workgroup / params.row_workgroups);
  if is_padding(rule) { return; }
  let first_chunk = workgroup % params.row_workgroups * THREADS;
  let has_marks = rule.biases > 0u || rule.repetition_penalty != 1.0 ||
                  rule.presence_penalty != 0.0 || rule.frequency_penalty != 0.0;
  if has_marks { add_marks(rule, first_chunk * CHUNK); }
  let chunk = first_chunk + thread;
  let vocabulary = params.logits.width;
  if chunk * CHUNK >= vocabulary { return; }

  var logits = array<vec4f, CHUNK_QUADS>();
  var top = vec4f(LOWEST);
  var best = vec4f(LOWEST);
  var broken = false;
  for (var i = 0u; i < CHUNK_QUADS; i++) {
    let quad = chunk * CHUNK_QUADS + i;
    let loaded = logits_quad(logits_row(0u, 0u, rule.row), min(quad, (vocabulary - 1u) / 4u));
    let real = (4u * quad + vec4u(0u, 1u, 2u, 3u) < vec4u(vocabulary)) &
               (bitcast<vec4u>(loaded) != vec4u(MINUS_INFINITY_BITS));
    broken |= any(real & ((bitcast<vec4u>(loaded) & vec4u(EXPONENT_BITS)) == vec4u(EXPONENT_BITS)));
    logits[i] = select(vec4f(LOWEST), loaded, real);
    top = max(top, logits[i]);
  }
  var mask = 0xffffffffu;
  if masks_PRESENT && rule.mask >= 0 { mask = masks_bits(masks_row(0u, 0u, u32(rule.mask)), chunk); }
  var sum = vec4f();
  for (var i = 0u; i < CHUNK_QUADS; i++) {
    var scores = logits[i];
    if has_marks {
      for (var j = 0u; j < 4u; j += 1u) {
        scores[j] = marked(rule, scores[j], thread * CHUNK + 4u * i + j);
      }
    }
    if allowed_PRESENT { scores = masked(scores, chunk * CHUNK + 4u * i); }
    if masks_PRESENT {
      scores = select(scores, vec4f(LOWEST), (vec4u(mask >> (4u * i)) & vec4u(1u, 2u, 4u, 8u)) == vec4u());
    }
    scores_set_quad(scores_row(0u, rule.row, chunk), i, scores);
    best = max(best, scores);
    sum += exp(max(logits[i] - largest(top), vec4f(-100.0)));
  }
  summaries_set_quad(summaries_row(0u, 0u, rule.row), chunk,
                     vec4f(largest(best), largest(top), dot(sum, vec4f(1.0)), f32(broken)));
}
