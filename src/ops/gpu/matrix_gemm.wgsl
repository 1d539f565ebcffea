// Linear for many tokens, on matrix units (see matrices.wgsl). x comes from narrow_rows.wgsl.
//
// A workgroup stages STEP_OCTETS of the summed axis at a time. Its subgroups form a grid of two
// columns, and each holds ROW_MATRICES x OUTPUT_MATRICES of sums, and as many again for a gate.
//
// A weight that is not f16 is first multiplied by what suits a trained model's. Should a row turn out
// not to have fitted f16's range, the workgroup starts again with a factor for each row.

const TILE_ROWS = x_ROWS;
const TILE_OUTPUTS = weight_ROWS;
const SIDES = 1u + u32(gate_PRESENT);

const x_START = 0u;
const weight_START = TILE_ROWS * x_PITCH;
const gate_START = weight_START + TILE_OUTPUTS * weight_PITCH;
const HALVES = weight_START + SIDES * TILE_OUTPUTS * weight_PITCH;

// A subgroup's sums leave one matrix at a time.
const SUM_PITCH = SIDE_QUADS + 1u;
const FLOATS = THREADS / SUBGROUP * SIDE * SUM_PITCH;

const IS_SCALED = weight_IS_SCALED || gate_IS_SCALED;
const USUAL_FACTOR = 512.0;
// Above this, f16's subnormals are 2^-14 of a row's largest value apart, or less. A GPU that flushes
// them to zero fails the kernel's check.
const LEAST_MAGNITUDE = 0x1p-10f;
const OWN_EXPONENT = 14u;

alias Tile = array<array<Sums, COLUMN_MATRICES>, ROW_MATRICES>;

// The bits of the largest magnitude in each of the weight's rows, and then the gate's.
var<workgroup> magnitudes: array<atomic<u32>, SIDES * TILE_OUTPUTS>;
var<workgroup> has_misfit: u32;

fn x_place(task: Task, first: u32, row: u32, octet: u32) -> vec2u {
  return vec2u(x_row(0u, 0u, min(task.first_token + row, params.tokens - 1u)), first + octet);
}

fn output_of(task: Task, row: u32) -> u32 {
  return min(task.first_output + row, params.out.width - 1u);
}

fn weight_place(task: Task, first: u32, row: u32, octet: u32) -> vec2u {
  return vec2u(weight_row(0u, 0u, output_of(task, row)), first + octet);
}

fn gate_place(task: Task, first: u32, row: u32, octet: u32) -> vec2u {
  return vec2u(gate_row(0u, 0u, output_of(task, row)), first + octet);
}

// The first token and output of the subgroup's matrices, within the tile.
fn matrix_row(r: u32) -> u32 { return (subgroup_index() / 2u * ROW_MATRICES + r) * SIDE; }
fn matrix_output(c: u32) -> u32 { return (subgroup_index() % 2u * OUTPUT_MATRICES + c) * SIDE; }
// A column is a row of the weight, or from TILE_OUTPUTS on of the gate.
fn matrix_column(c: u32) -> u32 {
  return c / OUTPUT_MATRICES * TILE_OUTPUTS + matrix_output(c % OUTPUT_MATRICES);
}

fn fetch_blocks(task: Task, first: u32) {
  x_fetch_block(task, first);
  weight_fetch_block(task, first);
  gate_fetch_block(task, first);
}

fn multiply_slice(offset: u32, tile: ptr<function, Tile>) {
  var rows = array<Left, ROW_MATRICES>();
  for (var r = 0u; r < ROW_MATRICES; r++) {
    rows[r] = load_left(offset + matrix_row(r) * x_PITCH, x_PITCH);
  }
  for (var c = 0u; c < COLUMN_MATRICES; c++) {
    let start = offset + weight_START + matrix_column(c) * weight_PITCH;
    let columns = load_right_transposed(start, weight_PITCH);
    for (var r = 0u; r < ROW_MATRICES; r++) {
      (*tile)[r][c] = multiply_add(rows[r], columns, (*tile)[r][c]);
    }
  }
}

fn multiply(task: Task, tile: ptr<function, Tile>) {
  let begin = task.split * params.split_octets;
  let last = begin + params.split_octets - STEP_OCTETS;
  fetch_blocks(task, begin);
  for (var first = begin; first <= last; first += STEP_OCTETS) {
    workgroupBarrier();
    x_stage_block();
    weight_stage_block();
    gate_stage_block();
    workgroupBarrier();
    fetch_blocks(task, min(first + STEP_OCTETS, last));
    // Not unrolled: a GPU gains nothing, and one that emulates matrices takes seconds for each copy.
    for (var d = 0u; d < STEP_MATRICES; d += 1u) { multiply_slice(d * SIDE_QUADS, tile); }
  }
}

fn magnitude_at(column: u32) -> f32 { return bitcast<f32>(atomicLoad(&magnitudes[column])); }

fn scaling_at(column: u32, is_own: bool) -> vec2f {
  if !select(weight_IS_SCALED, gate_IS_SCALED, column >= TILE_OUTPUTS) { return vec2f(1.0); }
  if is_own { return scaling_for(magnitude_at(column), OWN_EXPONENT); }
  return vec2f(USUAL_FACTOR, 1.0 / USUAL_FACTOR);
}

fn set_factors(is_own: bool) {
  for (var round = 0u; round < weight_ROUNDS; round++) {
    let row = weight_block_row(round);
    weight_factors[round] = scaling_at(row, is_own).x;
    if gate_PRESENT { gate_factors[round] = scaling_at(TILE_OUTPUTS + row, is_own).x; }
  }
}

fn did_usual_factor_fit() -> bool {
  for (var column = thread; column < SIDES * TILE_OUTPUTS; column += THREADS) {
    atomicStore(&magnitudes[column], 0u);
  }
  if thread == 0u { has_misfit = 0u; }
  workgroupBarrier();
  for (var round = 0u; round < weight_ROUNDS; round++) {
    let row = weight_block_row(round);
    atomicMax(&magnitudes[row], bitcast<u32>(weight_largest[round]));
    if gate_PRESENT {
      atomicMax(&magnitudes[TILE_OUTPUTS + row], bitcast<u32>(gate_largest[round]));
    }
  }
  workgroupBarrier();
  for (var column = thread; column < SIDES * TILE_OUTPUTS; column += THREADS) {
    let scaled = USUAL_FACTOR * magnitude_at(column);
    if scaled > LARGEST_HALF || (scaled < LEAST_MAGNITUDE && scaled > 0.0) { has_misfit = 1u; }
  }
  return workgroupUniformLoad(&has_misfit) == 0u;
}

// The thread's quads of a matrix of sums lie in one column, and in these rows. A subgroup may have
// more threads than the matrix has quads.
fn own_row(round: u32) -> u32 { return (round * SUBGROUP + subgroup_lane()) / SIDE_QUADS; }
fn own_quad() -> u32 { return subgroup_lane() % SIDE_QUADS; }

alias OwnSums = array<vec4f, SUM_ROUNDS>;

// With the scaling of their columns undone.
fn own_sums(sums: Sums, first_column: u32, is_own: bool) -> OwnSums {
  let start = subgroup_index() * SIDE * SUM_PITCH;
  subgroup_barrier();
  store_sums(sums, start, SUM_PITCH);
  subgroup_barrier();
  let column = first_column + 4u * own_quad();
  let factors = vec4f(scaling_at(column, is_own).y, scaling_at(column + 1u, is_own).y,
                      scaling_at(column + 2u, is_own).y, scaling_at(column + 3u, is_own).y);
  var own = OwnSums();
  for (var round = 0u; round < SUM_ROUNDS; round++) {
    own[round] = floats[start + own_row(round) % SIDE * SUM_PITCH + own_quad()] * factors;
  }
  return own;
}

fn token_of(task: Task, r: u32, round: u32) -> u32 {
  return task.first_token + matrix_row(r) + own_row(round);
}

fn quad_of(task: Task, c: u32) -> u32 {
  return (task.first_output + matrix_output(c)) / 4u + own_quad();
}

fn results_of(task: Task, r: u32, c: u32, sums: OwnSums, gates: OwnSums) -> OwnSums {
  let quad = min(quad_of(task, c), (params.out.width - 1u) / 4u);
  let bias = bias_quad(bias_row(0u, 0u, 0u), quad);
  var results = OwnSums();
  for (var round = 0u; round < SUM_ROUNDS; round++) {
    let token = min(token_of(task, r, round), params.tokens - 1u);
    let factor = bitcast<f32>(row_factors_bits(row_factors_row(0u, 0u, 0u), token));
    results[round] =
      result_of(task.split, token, quad, sums[round] * factor + bias, gates[round] * factor);
  }
  return results;
}

// A row of matrices is read before any of it is written, so that the loads wait side by side.
fn write_tile(task: Task, tile: ptr<function, Tile>, is_own: bool) {
  for (var r = 0u; r < ROW_MATRICES; r++) {
    var sums = array<OwnSums, COLUMN_MATRICES>();
    for (var c = 0u; c < COLUMN_MATRICES; c++) {
      sums[c] = own_sums((*tile)[r][c], matrix_column(c), is_own);
    }
    for (var c = 0u; c < OUTPUT_MATRICES; c++) {
      sums[c] = results_of(task, r, c, sums[c], sums[COLUMN_MATRICES - OUTPUT_MATRICES + c]);
    }
    for (var c = 0u; c < OUTPUT_MATRICES; c++) {
      for (var round = 0u; round < SUM_ROUNDS; round++) {
        let token = token_of(task, r, round);
        let is_in_out = (token < params.tokens) & (4u * quad_of(task, c) < params.out.width);
        if is_in_out & (own_row(round) < SIDE) {
          out_set_quad(out_row(0u, task.split, token), quad_of(task, c), sums[c][round]);
        }
      }
    }
  }
}

fn run(workgroup: u32, subgroup_width: u32) {
  let task = task_of(workgroup);
  var tile = Tile();
  var is_own = false;
  loop {
    set_factors(is_own);
    multiply(task, &tile);
    if !IS_SCALED || is_own { break; }
    if did_usual_factor_fit() { break; }
    is_own = true;
    tile = Tile();
  }
  write_tile(task, &tile, is_own);
}
