// Prepares x for matrix_gemm.wgsl: norm(x) = out · row_factors, where out is f16 and uses all of its
// range. A workgroup takes one token's row, and fills what out has beyond it with zeros.

fn weighted(t: u32, quad: u32) -> vec4f {
  if 4u * quad >= params.x.width { return vec4f(); }
  let x = x_quad(x_row(0u, 0u, t), quad);
  return select(x, x * norm_quad(norm_row(0u, 0u, 0u), quad), norm_PRESENT);
}

fn run(t: u32, subgroup_width: u32) {
  var squares = 0.0;
  var largest = 0.0;
  for (var quad = thread; 4u * quad < params.x.width; quad += THREADS) {
    let x = x_quad(x_row(0u, 0u, t), quad);
    squares += dot(x, x);
    largest = max(largest, magnitude_of(mat2x4f(weighted(t, quad), vec4f())));
  }
  var scaling = scaling_for(team_reduce(MAX, vec4f(largest), subgroup_width).x, 14u);
  if norm_PRESENT {
    squares = team_reduce(SUM, vec4f(squares), subgroup_width).x;
    scaling.y *= rms_scale(squares, params.x.width, params.epsilon);
  }
  for (var quad = thread; 4u * quad < params.out.width; quad += THREADS) {
    out_set_quad(out_row(0u, 0u, t), quad, weighted(t, quad) * scaling.x);
  }
  if thread == 0u { row_factors_set_bits(row_factors_row(0u, 0u, 0u), t, bitcast<u32>(scaling.y)); }
}
