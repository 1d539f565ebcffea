// A workgroup takes one row [D] of out [T,H,D], and reads its input twice: the second time it comes
// from cache. Without x, the row is its own input and is replaced.

fn run(workgroup: u32, subgroup_width: u32) {
  let out = out_row(0u, workgroup / params.heads, workgroup % params.heads);
  let x = x_row(0u, 0u, workgroup);
  var squares = 0.0;
  for (var quad = thread; quad < params.quads; quad += THREADS) {
    var input = x_quad(x, quad);
    if !x_PRESENT { input = out_quad(out, quad); }
    squares += dot(input, input);
  }
  squares = team_reduce(SUM, vec4f(squares), subgroup_width).x;
  let scale = rms_scale(squares, params.out.width, params.epsilon);
  let factor = select(1.0, factor_quad(factor_row(0u, 0u, 0u), 0u).x, factor_PRESENT);
  for (var quad = thread; quad < params.quads; quad += THREADS) {
    let added = x_quad(x, quad) * scale * norm_quad(norm_row(0u, 0u, 0u), quad);
    out_set_quad(out, quad, (out_quad(out, quad) + added) * select(scale, factor, x_PRESENT));
  }
}
