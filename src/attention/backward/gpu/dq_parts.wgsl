// With `dq_parts`, the pass BY_KEYS of plain_backward.wgsl is the only one. Each tile of keys then
// leaves its share of dq there, for the rows within its bounds:
//
//   dqᵀ [depth][columns] = kᵀ [depth][lines] · dscores [lines][columns]

// The teams that hold these STEPS lines write them.
fn stage_dscores(dscores: ptr<function, Tile>, first_quad: u32) {
  for (var r = 0u; r < ROW_BLOCKS; r++) {
    if row_quad(r) - first_quad < STEP_QUADS {
      for (var c = 0u; c < COLUMN_BLOCKS; c++) {
        let block = transpose((*dscores)[r][c]);
        for (var i = 0u; i < 4u; i++) {
          column_side[step_of(row_quad(r), i)][column_quad(c)] = block[i];
        }
      }
    }
  }
}

fn stage_keys(task: Task, first_line: u32, first_quad: u32) {
  let quad = thread % ROW_QUADS;
  for (var round = 0u; round < KEY_ROUNDS; round++) {
    let step = (round * THREADS + thread) / ROW_QUADS;
    if step < STEPS {
      row_side[step_of(step / 4u, step % 4u)][quad] =
        row_side_quad(task, first_line + step, min(first_quad + quad, DEPTH_QUADS - 1u));
    }
  }
}

fn emit_dq(task: Task, column: u32, quad: u32, values: vec4f) {
  if column >= task.columns_end || quad >= DEPTH_QUADS { return; }
  let at = column_place(task, column);
  let entry = task.first_line / TILE_LINES * params.entries + at.x;
  dq_parts_set_quad(dq_parts_row(entry, at.y, at.z), quad, with_rest_of_scale(values));
}

fn add_dq_part(task: Task, tile: ColumnTile, dscores: ptr<function, Tile>) {
  for (var first_quad = 0u; first_quad < DEPTH_QUADS; first_quad += ROW_QUADS) {
    var part = Tile();
    for (var line = 0u; line < TILE_LINES; line += STEPS) {
      stage_keys(task, line, first_quad);
      stage_dscores(dscores, line / 4u);
      multiply(&part);
    }
    for (var r = 0u; r < ROW_BLOCKS; r++) {
      for (var c = 0u; c < COLUMN_BLOCKS; c++) {
        for (var i = 0u; i < 4u; i++) {
          emit_dq(task, tile.first + 4u * column_quad(c) + i, first_quad + row_quad(r),
                  part[r][c][i]);
        }
      }
    }
  }
}
