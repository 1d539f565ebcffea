// The products of matrix_backward.wgsl that read ownNAME and otherNAME. The first stays in
// matrices, and the second is staged a tile at a time.

alias LinesNAME = array<array<Left, ownNAME_MATRICES>, LINE_MATRICES>;
// A slice of the gradient that otherNAME is weighed into.
alias GradientNAME = array<array<Sums, otherNAME_SLICE_MATRICES>, LINE_MATRICES>;

fn otherNAME_place(task: Task, first: u32, column: u32, octet: u32) -> vec2u {
  let at = column_place(task, first + column);
  return vec2u(otherNAME_row(at.x, at.y, at.z), octet);
}

// Zeros past a line's end, where the columns repeat their last octet.
fn load_linesNAME(task: Task, factor: f32, lines: ptr<function, LinesNAME>) {
  var quads = array<LaneQuads, ownNAME_PARTS>();
  let last = (params.ownNAME.width - 1u) / 4u;
  for (var i = 0u; i < LANE_LINES; i++) {
    let at = line_place(task, task.first_line + lane_line(i));
    for (var part = 0u; part < ownNAME_PARTS; part++) {
      let quad = part * COLUMN_QUADS + lane_quad();
      let values = ownNAME_quad(ownNAME_row(at.x, at.y, at.z), min(quad, last));
      quads[part][i] = select(values * factor, vec4f(), quad > last);
    }
  }
  for (var part = 0u; part < ownNAME_PARTS; part++) {
    for (var i = 0u; i < LANE_LINES; i++) {
      halves[lane_line(i) * HALF_PITCH + lane_quad()] = Halves(quads[part][i]);
    }
    subgroup_barrier();
    for (var d = 0u; d < ownNAME_MATRICES; d++) {
      if d / COLUMN_MATRICES == part {
        for (var r = 0u; r < LINE_MATRICES; r++) {
          (*lines)[r][d] = load_left(half_matrix(r, d % COLUMN_MATRICES), HALF_PITCH);
        }
      }
    }
    subgroup_barrier();
  }
}

fn multiply_linesNAME(lines: ptr<function, LinesNAME>, products: ptr<function, Products>) {
  for (var d = 0u; d < ownNAME_MATRICES; d++) {
    for (var j = 0u; j < COLUMN_MATRICES; j++) {
      let start = otherNAME_START + j * SIDE * otherNAME_PITCH + d * SIDE_QUADS;
      let columns = load_right_transposed(start, otherNAME_PITCH);
      for (var r = 0u; r < LINE_MATRICES; r++) {
        (*products)[r][j] = multiply_add((*lines)[r][d], columns, (*products)[r][j]);
      }
    }
  }
}

// By the derivatives that start at this quad of each line of `halves`.
fn weigh_columnsNAME(task: Task, quad: u32, gradient: ptr<function, GradientNAME>) {
  for (var j = 0u; j < COLUMN_MATRICES; j++) {
    var derivatives = array<Left, LINE_MATRICES>();
    for (var r = 0u; r < LINE_MATRICES; r++) {
      derivatives[r] = load_left(half_matrix(r, j) + quad, HALF_PITCH);
    }
    for (var d = 0u; d < otherNAME_SLICE_MATRICES; d++) {
      let matrix = min(task.slice * SLICE_MATRICES + d, ownNAME_MATRICES - 1u);
      let columns = load_right(otherNAME_START + j * SIDE * otherNAME_PITCH + matrix * SIDE_QUADS,
                               otherNAME_PITCH);
      for (var r = 0u; r < LINE_MATRICES; r++) {
        (*gradient)[r][d] = multiply_add(derivatives[r], columns, (*gradient)[r][d]);
      }
    }
  }
}

// TILE_COLUMNS of the slice's depth.
fn part_of_gradientNAME(gradient: ptr<function, GradientNAME>, part: u32) -> LaneQuads {
  subgroup_barrier();
  for (var d = 0u; d < otherNAME_SLICE_MATRICES; d++) {
    if d / COLUMN_MATRICES == part {
      for (var r = 0u; r < LINE_MATRICES; r++) {
        store_sums((*gradient)[r][d], float_matrix(r, d % COLUMN_MATRICES), FLOAT_PITCH);
      }
    }
  }
  return load_lane_quads();
}
