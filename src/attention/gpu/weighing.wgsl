// A product whose left side is a tile of product.wgsl. The kernel defines `weighed_quad`, which
// fetches the right side: it has a row for each column of that tile.

// The lanes that hold these STEPS columns write them.
fn stage_weights(weights: ptr<function, Tile>, first_quad: u32) {
  for (var c = 0u; c < COLUMN_BLOCKS; c++) {
    if column_quad(c) - first_quad < STEP_QUADS {
      for (var r = 0u; r < ROW_BLOCKS; r++) {
        for (var i = 0u; i < 4u; i++) {
          row_side[step_of(column_quad(c), i)][row_quad(r)] = (*weights)[r][c][i];
        }
      }
    }
  }
}

fn stage_weighed(task: Task, first: u32) {
  let quad = thread % COLUMN_QUADS;
  for (var round = 0u; round < WEIGHED_ROUNDS; round++) {
    let step = (round * THREADS + thread) / COLUMN_QUADS;
    if step < STEPS {
      column_side[step_of(step / 4u, step % 4u)][quad] = weighed_quad(task, first + step, quad);
    }
  }
}

// sums += weights · the rows from `first` on. The weights of those from `end` on are 0.
fn add_weighed(sums: ptr<function, Tile>, weights: ptr<function, Tile>, task: Task, first: u32,
               end: u32) {
  for (var step = 0u; step < min(TILE_COLUMNS, end - first); step += STEPS) {
    stage_weighed(task, first + step);
    stage_weights(weights, step / 4u);
    multiply(sums);
  }
}
