// Linear for many tokens: one tiled product (see product.wgsl), with tokens as its rows and the
// weight's rows as its columns. With a gate, a thread's first block of columns comes from the
// weight and its second from the same rows of the gate, so it has both halves of each output.
// A split of the summed axis is DEPTH_QUADS long.

const TILE_OUTPUTS = select(TILE_COLUMNS, TILE_COLUMNS / 2u, gate_PRESENT);

fn row_side_quad(task: Task, row: u32, quad: u32) -> vec4f {
  let t = min(task.first_token + row, params.tokens - 1u);
  return x_quad(x_row(0u, 0u, t), task.split * DEPTH_QUADS + quad);
}

fn column_side_quad(task: Task, column: u32, quad: u32) -> vec4f {
  let n = min(task.first_output + column % TILE_OUTPUTS, params.out.width - 1u);
  if gate_PRESENT && column >= TILE_OUTPUTS { return gate_quad(gate_row(0u, 0u, n), quad); }
  return weight_quad(weight_row(0u, 0u, n), task.split * DEPTH_QUADS + quad);
}

// The blocks' columns are four tokens.
fn finish(split: u32, first_token: u32, quad: u32, products: mat4x4f, gates: mat4x4f) {
  if 4u * quad >= params.out.width { return; }
  let bias = bias_quad(bias_row(0u, 0u, 0u), quad);
  for (var i = 0u; i < 4u; i++) {
    if first_token + i < params.tokens {
      let result = result_of(split, first_token + i, quad, products[i] + bias, gates[i]);
      out_set_quad(out_row(0u, split, first_token + i), quad, result);
    }
  }
}

fn run(workgroup: u32, subgroup_width: u32) {
  let task = task_of(workgroup);
  var tile = Tile();
  multiply_rows(&tile, task, 0u, DEPTH_QUADS, 1.0);
  for (var r = 0u; r < ROW_BLOCKS; r++) {
    for (var c = 0u; c < OUTPUT_BLOCKS; c++) {
      finish(task.split, task.first_token + 4u * row_quad(r),
             task.first_output / 4u + column_quad(c), transpose(tile[r][c]), transpose(tile[r][1]));
    }
  }
}
