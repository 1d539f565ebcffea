// The backward pass on matrix units. Operands are scaled into f16's range by powers of two, one for
// each tensor's part in a KV head of a sequence. So are the derivatives, by their bound.

const WEIGHT_EXPONENT = 14.0;

struct Factors {
  // What own, own_values, other and other_values are multiplied by.
  operands: vec4f,
  // What makes scores and dweights of the products. The dweights and deltas are times `deltas`.
  scores: f32,
  dweights: f32,
  deltas: f32,
  // What makes the gradients of their sums.
  of_own: f32,
  of_values: f32,
}

fn factors_of_head() -> Factors {
  let largest = bitcast<vec4f>(largest_bits());
  let sizes = select(largest.xwyz, largest.yzxw, BY_KEYS);
  let is_scaled = vec4(true, true, other_IS_SCALED, other_values_IS_SCALED);
  var operands = vec4f();
  var inverses = vec4f();
  for (var i = 0u; i < 4u; i++) {
    let scaling = select(vec2f(1.0), scaling_for(sizes[i], 14u), is_scaled[i]);
    operands[i] = scaling.x;
    inverses[i] = scaling.y;
  }
  let bound = largest.z * largest.w * params.dropout_factor + bitcast<f32>(largest_delta_bits());
  let deltas = scaling_for(bound, 0u);
  const unit = exp2(-WEIGHT_EXPONENT);
  return Factors(operands, params.scale * inverses.x * inverses.z,
                 deltas.x * (inverses.y * inverses.w), deltas.x, unit * inverses.z * deltas.y,
                 unit * inverses.w);
}

fn lane_columns(tile: ColumnTile) -> vec4u { return tile.first + 4u * lane_quad() + FOUR; }

fn fetch_tile(task: Task, tile: ColumnTile) {
  other_fetch_block(task, tile.first);
  other_values_fetch_block(task, tile.first);
  if BY_KEYS { fetch_statistics(task, tile); }
}

fn store_derivatives(task: Task, tile: ColumnTile, factors: Factors, i: u32, given: Statistics,
                     product: vec4f, dweights: vec4f) {
  var known = given;
  known.deltas *= factors.deltas;
  let done = derivatives_of(task, tile, vec4u(task.first_line + lane_line(i)), lane_columns(tile),
                            known, product * factors.scores, dweights * factors.dweights);
  let start = lane_line(i) * HALF_PITCH + lane_quad();
  halves[start] = Halves(done.dscores);
  if BY_KEYS { halves[start + COLUMN_QUADS] = Halves(done.weights); }
}

// Without a mask, its loop has no branch: see matrix_prefill.wgsl.
fn add_columns(task: Task, first: ColumnTile, factors: Factors, of_own: ptr<function, Gradient>,
               of_values: ptr<function, Gradient_values>) {
  for (var round = 0u; round < other_ROUNDS; round++) { other_factors[round] = factors.operands.z; }
  for (var round = 0u; round < other_values_ROUNDS; round++) {
    other_values_factors[round] = factors.operands.w;
  }
  var next = first;
  fetch_tile(task, next);
  var lines = Lines();
  var value_lines = Lines_values();
  load_lines(task, factors.operands.x, &lines);
  load_lines_values(task, factors.operands.y, &value_lines);
  var known = array<Statistics, LANE_LINES>();
  for (var i = 0u; i < LANE_LINES; i++) {
    if !BY_KEYS { known[i] = statistics_of(task, vec4u(task.first_line + lane_line(i))); }
  }

  loop {
    let tile = next;
    next = tile_from(task, tile.first + TILE_COLUMNS);
    other_stage_block();
    other_values_stage_block();
    if BY_KEYS { stage_statistics(); }
    fetch_tile(task, next);
    workgroupBarrier();

    var scores = Products();
    var dweights = Products();
    multiply_lines(&lines, &scores);
    multiply_lines_values(&value_lines, &dweights);
    let lane_scores = unpacked(&scores);
    subgroup_barrier();
    let lane_dweights = unpacked(&dweights);
    if BY_KEYS { known[0] = statistics_of(task, lane_columns(tile)); }
    for (var i = 0u; i < LANE_LINES; i++) {
      store_derivatives(task, tile, factors, i, known[select(i, 0u, BY_KEYS)], lane_scores[i],
                        lane_dweights[i]);
    }
    subgroup_barrier();
    weigh_columns(task, 0u, of_own);
    if BY_KEYS { weigh_columns_values(task, COLUMN_QUADS, of_values); }
    workgroupBarrier();
    if next.first >= task.columns_end { break; }
  }
}

fn differentiate(task: Task) {
  if !does_fit(task) { return; }
  let factors = factors_of_head();
  var of_own = Gradient();
  var of_values = Gradient_values();
  let first = tile_from(task, task.columns_begin);
  if first.first < task.columns_end { add_columns(task, first, factors, &of_own, &of_values); }

  for (var part = 0u; part < SLICE_PARTS; part++) {
    let own_part = part_of_gradient(&of_own, part);
    var value_part = LaneQuads();
    if BY_KEYS { value_part = part_of_gradient_values(&of_values, part); }
    let quad = part * COLUMN_QUADS + lane_quad();
    for (var i = 0u; i < LANE_LINES; i++) {
      if quad < SLICE_MATRICES * SIDE_QUADS {
        emit(task, task.first_line + lane_line(i), task.slice * SLICE_MATRICES * SIDE_QUADS + quad,
             own_part[i] * factors.of_own, value_part[i] * factors.of_values);
      }
    }
  }
}
