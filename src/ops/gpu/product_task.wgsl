// What the two GEMMs share: a workgroup's part of the product, and how its results are written.
//
// The summed axis may be in splits, each a product of its own in a plane of out.

// TILE_ROWS tokens and TILE_OUTPUTS outputs.
struct Task {
  split: u32,
  first_token: u32,
  first_output: u32,
}

// Neighbouring workgroups share the weight, which is the larger side.
fn task_of(workgroup: u32) -> Task {
  let token_tiles = (params.tokens + TILE_ROWS - 1u) / TILE_ROWS;
  return Task(workgroup / token_tiles % params.splits, workgroup % token_tiles * TILE_ROWS,
              workgroup / token_tiles / params.splits * TILE_OUTPUTS);
}

// `biased` is a quad of x · weightᵀ + bias, and `gates` the same of x · gateᵀ.
fn result_of(split: u32, token: u32, quad: u32, biased: vec4f, gates: vec4f) -> vec4f {
  var y = biased;
  if gate_PRESENT { y *= activated(gates, IS_GELU); }
  if ACCUMULATE { y += out_quad(out_row(0u, split, token), quad); }
  return y;
}
