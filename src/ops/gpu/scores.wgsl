// The first half of sampling, spread over the GPU: applies the repetition penalty and the mask, and
// sums up each chunk of the vocabulary so that choose.wgsl can skip nearly all of them. A thread
// takes a chunk.
//
// scores [chunks, CHUNK] are padded with LOWEST. A summary is the chunk's best score, its largest
// logit, its sum of e^(logit - largest), and whether it holds a NaN or +inf.

const LOWEST = -0x1.fffffep127f;
const EXPONENT_BITS = 0x7f800000u;
const CHUNK = 4u * CHUNK_QUADS;

// A bit for each of the workgroup's tokens: a word to a chunk.
const_assert CHUNK == 32u;
var<workgroup> seen: array<atomic<u32>, THREADS>;

fn mark_seen(first_token: u32) {
  // wgpu-native does not zero workgroup memory, although WGSL promises it.
  atomicStore(&seen[thread], 0u);
  workgroupBarrier();
  for (var position = thread; position < min(position_of(0u, 0u), params.tokens.width);
       position += THREADS) {
    let token = tokens_bits(tokens_row(0u, 0u, 0u), position) - first_token;
    if token < THREADS * CHUNK { atomicOr(&seen[token / 32u], 1u << (token % 32u)); }
  }
  workgroupBarrier();
}

fn penalised(logits: vec4f, own_token: u32) -> vec4f {
  let bits = vec4u(atomicLoad(&seen[own_token / 32u]) >> (own_token % 32u)) & vec4u(1u, 2u, 4u, 8u);
  let lowered = select(logits / params.penalty, logits * params.penalty, logits < vec4f());
  return select(logits, max(lowered, vec4f(LOWEST)), (bits != vec4u()) & (logits > vec4f(LOWEST)));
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
  if PENALTY { mark_seen(workgroup * THREADS * CHUNK); }
  let chunk = workgroup * THREADS + thread;
  let vocabulary = params.logits.width;
  if chunk * CHUNK >= vocabulary { return; }

  var logits = array<vec4f, CHUNK_QUADS>();
  var top = vec4f(LOWEST);
  var best = vec4f(LOWEST);
  var broken = false;
  for (var i = 0u; i < CHUNK_QUADS; i++) {
    let quad = chunk * CHUNK_QUADS + i;
    let loaded = logits_quad(logits_row(0u, 0u, 0u), min(quad, (vocabulary - 1u) / 4u));
    let real = (4u * quad + vec4u(0u, 1u, 2u, 3u) < vec4u(vocabulary)) &
               (bitcast<vec4u>(loaded) != vec4u(MINUS_INFINITY_BITS));
    broken |= any(real & ((bitcast<vec4u>(loaded) & vec4u(EXPONENT_BITS)) == vec4u(EXPONENT_BITS)));
    logits[i] = select(vec4f(LOWEST), loaded, real);
    top = max(top, logits[i]);
  }
  var sum = vec4f();
  for (var i = 0u; i < CHUNK_QUADS; i++) {
    var scores = logits[i];
    if PENALTY { scores = penalised(scores, thread * CHUNK + 4u * i); }
    if allowed_PRESENT { scores = masked(scores, chunk * CHUNK + 4u * i); }
    scores_set_quad(scores_row(0u, 0u, chunk), i, scores);
    best = max(best, scores);
    sum += exp(max(logits[i] - largest(top), vec4f(-100.0)));
  }
  summaries_set_quad(summaries_row(0u, 0u, 0u), chunk,
                     vec4f(largest(best), largest(top), dot(sum, vec4f(1.0)), f32(broken)));
}
