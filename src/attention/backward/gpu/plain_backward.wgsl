// The backward pass in f32, as tiled products (see product.wgsl) whose rows are a task's lines. The
// tile's columns are the task's in the first two products, and a slice of the depth in the rest.

const TILE_LINES = TILE_ROWS;
const WEIGHT_EXPONENT = 0.0;

// k takes the scale in both passes, so that the scores round as they did in the forward pass.
fn with_scale(quad: vec4f, is_key: bool) -> vec4f {
  return select(with_rest_of_scale(quad), quad * params.scale, is_key);
}

fn row_side_quad(task: Task, line: u32, quad: u32) -> vec4f {
  let at = line_place(task, task.first_line + line);
  if task.takes_values { return own_values_quad(own_values_row(at.x, at.y, at.z), quad); }
  return with_scale(own_quad(own_row(at.x, at.y, at.z), quad), BY_KEYS);
}

fn other_side_quad(task: Task, column: u32, quad: u32) -> vec4f {
  let at = column_place(task, column);
  if task.takes_values { return other_values_quad(other_values_row(at.x, at.y, at.z), quad); }
  return other_quad(other_row(at.x, at.y, at.z), quad);
}

fn column_side_quad(task: Task, column: u32, quad: u32) -> vec4f {
  let given = other_side_quad(task, column, quad);
  return select(with_scale(given, !BY_KEYS), given, task.takes_values);
}

fn weighed_quad(task: Task, column: u32, quad: u32) -> vec4f {
  let quads = select(DEPTH_QUADS, VALUE_QUADS, task.takes_values);
  return other_side_quad(task, column, min(task.slice * COLUMN_QUADS + quad, quads - 1u));
}

fn plane_bits(task: Task, plane: u32, rows: vec4u) -> vec4u {
  return vec4u(statistic_bits(task, plane, rows.x), statistic_bits(task, plane, rows.y),
               statistic_bits(task, plane, rows.z), statistic_bits(task, plane, rows.w));
}

// Turns the scores into weights, and the gradients by those into the gradients by the scores.
fn derive_tile(task: Task, tile: ColumnTile, scores: ptr<function, Tile>,
               gradients: ptr<function, Tile>) {
  for (var r = 0u; r < ROW_BLOCKS; r++) {
    let lines = task.first_line + 4u * row_quad(r) + FOUR;
    for (var c = 0u; c < COLUMN_BLOCKS; c++) {
      // Rotating the blocks lets one copy of this long code serve their four columns.
      let first = tile.first + 4u * column_quad(c);
      for (var column = first; column < first + 4u; column++) {
        let s = (*scores)[r][c];
        let g = (*gradients)[r][c];
        let known = statistics_of(task, select(lines, vec4u(column), BY_KEYS));
        let done = derivatives_of(task, tile, lines, vec4u(column), known, s[0], g[0]);
        (*scores)[r][c] = mat4x4f(s[1], s[2], s[3], done.weights);
        (*gradients)[r][c] = mat4x4f(g[1], g[2], g[3], done.dscores);
      }
    }
  }
}

fn emit_block(task: Task, first_line: u32, quad: u32, of_own: mat4x4f, of_values: mat4x4f) {
  var a = transpose(of_own);
  var b = transpose(of_values);
  for (var line = first_line; line < first_line + 4u; line++) {
    emit(task, line, quad, a[0], b[0]);
    a = mat4x4f(a[1], a[2], a[3], a[0]);
    b = mat4x4f(b[1], b[2], b[3], b[0]);
  }
}

fn differentiate(task: Task) {
  if extremes_PRESENT {
    if does_fit(task) { return; }
  }
  var with_values = task;
  with_values.takes_values = true;
  var of_own = Tile();
  var of_values = Tile();
  for (var tile = tile_from(task, task.columns_begin); tile.first < task.columns_end;
       tile = tile_from(task, tile.first + TILE_COLUMNS)) {
    var weights = Tile();
    var dscores = Tile();
    multiply_rows(&weights, task, tile.first, DEPTH_QUADS, 1.0);
    multiply_rows(&dscores, with_values, tile.first, VALUE_QUADS, 1.0);
    derive_tile(task, tile, &weights, &dscores);
    if BY_KEYS { add_weighed(&of_values, &weights, with_values, tile.first, task.columns_end); }
    add_weighed(&of_own, &dscores, task, tile.first, task.columns_end);
    if dq_parts_PRESENT { add_dq_part(task, tile, &dscores); }
  }
  for (var r = 0u; r < ROW_BLOCKS; r++) {
    for (var c = 0u; c < COLUMN_BLOCKS; c++) {
      emit_block(task, task.first_line + 4u * row_quad(r),
                 task.slice * COLUMN_QUADS + column_quad(c),
                 of_own[r][c], of_values[r][c]);
    }
  }
}
