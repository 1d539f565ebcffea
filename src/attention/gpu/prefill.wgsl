// Attention for many rows: two tiled products (see product.wgsl) with an online softmax between.
//
// A workgroup takes TILE_ROWS rows through their keys, TILE_KEYS at a time. The tile's columns are
// keys in the first product, and V's columns in the second, so a thread's scores and outputs belong
// to the same rows, and the softmax treats four of them at once.

const TILE_KEYS = TILE_COLUMNS;

alias RowValues = array<vec4f, ROW_BLOCKS>;

fn row_side_quad(task: Task, row: u32, quad: u32) -> vec4f {
  return with_rest_of_scale(q_quad(query_start(task, task.first_row + row), quad));
}

fn column_side_quad(task: Task, key: u32, quad: u32) -> vec4f {
  return key_quad(task, key, quad);
}

fn weighed_quad(task: Task, key: u32, quad: u32) -> vec4f {
  return value_quad(task, key, min(task.slice * COLUMN_QUADS + quad, VALUE_QUADS - 1u));
}

fn adjust_tile(task: Task, first_key: u32, scores: ptr<function, Tile>) {
  for (var r = 0u; r < ROW_BLOCKS; r++) {
    let rows = task.first_row + 4u * row_quad(r) + FOUR;
    for (var c = 0u; c < COLUMN_BLOCKS; c++) {
      // Rotating the block lets one copy of this long code serve its four keys.
      let first = first_key + 4u * column_quad(c);
      for (var key = first; key < first + 4u; key++) {
        let block = (*scores)[r][c];
        let done = adjusted(task, block[0], rows, vec4u(key));
        (*scores)[r][c] = mat4x4f(block[1], block[2], block[3], done);
      }
    }
  }
}

fn emit_block(task: Task, first_row: u32, quad: u32, values: mat4x4f, maxima: vec4f, sums: vec4f) {
  var rest = values;
  for (var row = first_row; row < first_row + 4u; row++) {
    emit(task, row, quad, Partial(rest[0], maxima[row % 4u], sums[row % 4u]));
    rest = mat4x4f(rest[1], rest[2], rest[3], rest[0]);
  }
}

fn attend(task: Task, subgroup_width: u32) {
  var outputs = Tile();
  var maxima = RowValues();
  // Each lane sums its own keys; the team adds them up once, at the end.
  var sums = RowValues();
  for (var r = 0u; r < ROW_BLOCKS; r++) { maxima[r] = vec4f(FLOOR); }

  for (var tile = tile_from(task, task.keys_begin); tile.first < task.keys_end;
       tile = tile_from(task, tile.first + TILE_KEYS)) {
    let first_key = tile.first;
    var scores = Tile();
    multiply_rows(&scores, task, first_key, DEPTH_QUADS, params.scale);
    if needs_adjusting(task, tile) { adjust_tile(task, first_key, &scores); }

    for (var r = 0u; r < ROW_BLOCKS; r++) {
      var top = maxima[r];
      for (var c = 0u; c < COLUMN_BLOCKS; c++) {
        for (var i = 0u; i < 4u; i++) { top = max(top, scores[r][c][i]); }
      }
      top = team_reduce(MAX, top, subgroup_width);
      let keep = weights_of(maxima[r] - top);
      maxima[r] = top;
      sums[r] *= keep;
      let seeds = row_seeds(task.sequence, task.kv_head, task.first_row + 4u * row_quad(r) + FOUR);
      for (var c = 0u; c < COLUMN_BLOCKS; c++) {
        for (var i = 0u; i < 4u; i++) {
          let weights = weights_of(scores[r][c][i] - top);
          sums[r] += weights;
          scores[r][c][i] = with_dropout(weights, seeds, vec4u(first_key + 4u * column_quad(c) + i));
          outputs[r][c][i] *= keep;
        }
      }
    }

    add_weighed(&outputs, &scores, task, first_key, task.keys_end);
  }

  for (var r = 0u; r < ROW_BLOCKS; r++) {
    let sum = team_reduce(SUM, sums[r], subgroup_width);
    for (var c = 0u; c < COLUMN_BLOCKS; c++) {
      let quad = task.slice * COLUMN_QUADS + column_quad(c);
      let first_row = task.first_row + 4u * row_quad(r);
      emit_block(task, first_row, quad, transpose(outputs[r][c]), maxima[r], sum);
    }
  }
}
