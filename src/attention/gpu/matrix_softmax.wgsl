// The online softmax of matrix_rows.wgsl: it turns the products in `floats` into weights in `halves`.
//
// Rescaling the outputs is slow. So scores are measured not from their maximum but from a level near
// it, which need move only if a weight would leave f16's range.

// A new level gives the best score the weight 2^7. One above 2^10 is reason enough for another.
const LEVEL_DEPTH = 4.85;
const LEVEL_REACH = 6.93;
const LARGEST_WEIGHT = 32768.0;
// Beyond this, a level loses digits when it is multiplied by log2(e).
const LARGEST_QUICK_LEVEL = 256.0;

// Of one of a thread's rows.
struct Softmax {
  // What makes a score of a product.
  scale: f32,
  level: f32,
  // Of the thread's own weights, and of those as rounded, which the outputs must be divided by.
  sums: vec2f,
}

alias Softmaxes = array<Softmax, LANE_ROWS>;
alias RowQuads = array<vec4f, LANE_QUADS>;

fn load_products(r: u32) -> RowQuads {
  var products = RowQuads();
  for (var i = 0u; i < LANE_QUADS; i++) { products[i] = floats[own_floats(r, i)]; }
  return products;
}

fn own_keys(tile: KeyTile, i: u32) -> vec4u { return tile.first + 4u * own_quad(i) + FOUR; }

// Gives their sums before dropout.
fn store_weights(task: Task, tile: KeyTile, r: u32, weights: RowQuads) -> vec2f {
  let seeds = row_seeds(task.sequence, task.kv_head, vec4u(task.first_row + own_row(r)));
  var sums = vec4f();
  var rounded_sums = vec4f();
  for (var i = 0u; i < LANE_QUADS; i++) {
    halves[own_halves(r, i)] = Halves(with_dropout(weights[i], seeds, own_keys(tile, i)));
    sums += weights[i];
    rounded_sums += vec4f(Halves(weights[i]));
  }
  return vec2f(dot(sums, vec4f(1.0)), dot(rounded_sums, vec4f(1.0)));
}

// Weighs at the present level, and with no option applied but `sight`. Gives the sums.
fn weigh_quickly(task: Task, tile: KeyTile, r: u32, products: RowQuads, sight: Sight,
                 softmax: Softmax) -> vec2f {
  let scale = vec4f(LOG2_E * softmax.scale);
  let shift = vec4f(-LOG2_E * max(softmax.level, -LARGEST_QUICK_LEVEL));
  var weights = RowQuads();
  for (var i = 0u; i < LANE_QUADS; i++) {
    weights[i] = select(vec4f(), exp2(fma(products[i], scale, shift)), is_seen(sight, i));
  }
  return store_weights(task, tile, r, weights);
}

fn did_level_suit(softmax: Softmax, quick_sums: vec2f) -> bool {
  return (abs(softmax.level) < LARGEST_QUICK_LEVEL) & (quick_sums.x < LARGEST_WEIGHT);
}

// Gives what the row's outputs so far must be multiplied by.
fn weigh_carefully(task: Task, tile: KeyTile, r: u32, sight: Sight,
                   softmax: ptr<function, Softmax>) -> f32 {
  var scores = load_products(r);
  var tops = vec4f(FLOOR);
  for (var i = 0u; i < LANE_QUADS; i++) {
    let rows = vec4u(task.first_row + own_row(r));
    scores[i] = adjusted(task, (*softmax).scale * scores[i], rows, own_keys(tile, i));
    scores[i] = select(vec4f(HIDDEN), scores[i], is_seen(sight, i));
    tops = max(tops, scores[i]);
  }
  let best = across_row(MAX, max(max(tops.x, tops.y), max(tops.z, tops.w)));

  var keep = 1.0;
  if best - (*softmax).level > LEVEL_REACH {
    keep = weights_of(vec4f((*softmax).level - (best - LEVEL_DEPTH))).x;
    (*softmax).level = best - LEVEL_DEPTH;
  }
  var weights = RowQuads();
  for (var i = 0u; i < LANE_QUADS; i++) { weights[i] = weights_of(scores[i] - (*softmax).level); }
  (*softmax).sums = (*softmax).sums * keep + store_weights(task, tile, r, weights);
  return keep;
}
