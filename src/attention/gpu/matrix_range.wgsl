// How matrix_prefill.wgsl takes K and V that are not f16, and may lie outside its range.
//
// A workgroup scales each of them by what suits its first tile, and notes the extremes of all that it
// stages. Should one turn out not to have fitted, it computes its rows again without rounding.

const IS_SCALED = k_IS_SCALED || v_IS_SCALED;
// The first tile's largest value becomes about 2^8, which leaves room for 2^7 more. An octet whose
// largest is under 2^-12 would be losing digits.
const FIRST_EXPONENT = 8u;
const LEAST_MAGNITUDE = 0x1p-12f;
// Weights reach 2^15 here, so the largest values would overflow f32 once their scaling was undone.
const LEAST_VALUE_FACTOR = 0x1p-80f;

// Of K and of V, as the bits of floats that are not negative, which sort as the floats do.
var<workgroup> first_magnitudes: array<atomic<u32>, 2>;
var<workgroup> misfits: atomic<u32>;

// For the blocks that have been fetched. Gives the factors that undo K's and V's.
fn choose_factors() -> vec2f {
  if !IS_SCALED { return vec2f(1.0); }
  if thread == 0u {
    atomicStore(&first_magnitudes[0], 0u);
    atomicStore(&first_magnitudes[1], 0u);
    atomicStore(&misfits, 0u);
  }
  workgroupBarrier();
  for (var round = 0u; round < k_ROUNDS; round++) {
    atomicMax(&first_magnitudes[0], bitcast<u32>(k_narrowed(k_with_scale(round), 1.0).magnitude));
  }
  for (var round = 0u; round < v_ROUNDS; round++) {
    atomicMax(&first_magnitudes[1], bitcast<u32>(v_narrowed(v_with_scale(round), 1.0).magnitude));
  }
  workgroupBarrier();
  let of_k = scaling_for(bitcast<f32>(atomicLoad(&first_magnitudes[0])), FIRST_EXPONENT);
  let of_v = scaling_for(bitcast<f32>(atomicLoad(&first_magnitudes[1])), FIRST_EXPONENT);
  for (var round = 0u; round < k_ROUNDS; round++) { k_factors[round] = of_k.x; }
  for (var round = 0u; round < v_ROUNDS; round++) { v_factors[round] = of_v.x; }
  return select(vec2f(1.0), vec2f(of_k.y, of_v.y), vec2(k_IS_SCALED, v_IS_SCALED));
}

fn did_everything_fit() -> bool {
  if !IS_SCALED { return true; }
  var largest = 0.0;
  for (var round = 0u; round < k_ROUNDS; round++) {
    largest = max(largest, k_largest[round] * k_factors[0]);
  }
  for (var round = 0u; round < v_ROUNDS; round++) {
    largest = max(largest, v_largest[round] * max(v_factors[0], LEAST_VALUE_FACTOR));
  }
  let least = min(k_least * k_factors[0], v_least * v_factors[0]);
  if largest > LARGEST_HALF || least < LEAST_MAGNITUDE { atomicStore(&misfits, 1u); }
  return workgroupUniformLoad(&misfits) == 0u;
}

// One thread takes a row through its keys one by one. It is slow, and short for the compiler's sake.
fn attend_in_f32(task: Task, tile_row: u32) {
  let row = task.first_row + tile_row;
  var outputs = array<mat2x4f, v_OCTETS>();
  var top = FLOOR;
  var sum = 0.0;
  for (var key = task.keys_begin; key < task.keys_end; key++) {
    let place = key_place(task, key);
    var product = 0.0;
    for (var octet = 0u; 8u * octet < params.q.width; octet++) {
      let keys = k_octet(key_start(task, place), octet) * key_scale(task, place, 2u * octet);
      product += octet_dot(q_octet(query_start(task, row), octet), keys * params.scale);
    }
    let score = adjusted(task, vec4f(product), vec4u(row), vec4u(key)).x;
    let weights = weights_of(vec4f(top, score, score, score) - max(top, score));
    top = max(top, score);
    sum = sum * weights.x + weights.y;
    let kept = with_dropout(weights, row_seeds(task.sequence, task.kv_head, vec4u(row)), vec4u(key));
    for (var octet = 0u; 8u * octet < params.v.width; octet++) {
      let values = v_octet(value_start(task, place), octet) * value_scale(task, place, 2u * octet);
      outputs[octet] = outputs[octet] * weights.x + values * kept.y;
    }
  }
  for (var quad = 0u; quad < VALUE_QUADS; quad += 1u) {
    emit(task, row, quad, Partial(outputs[quad / 2u][quad % 2u], top, sum));
  }
}
