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

// A subgroup's results leave SIDE rows at a time: the weight's quads, and then the gate's.
const OUTPUT_QUADS = OUTPUT_MATRICES * SIDE_QUADS;
const SUM_PITCH = SIDES * OUTPUT_QUADS + 1u;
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

fn fetch_blocks(task: Task, first: u32) {
  x_fetch_block(task, first);
  weight_fetch_block(task, first);
  gate_fetch_block(task, first);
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
    // Left for the driver to unroll: one that emulates matrices takes seconds for each copy.
    for (var d = 0u; d < STEP_MATRICES; d += 1u) {
      var rows = array<Left, ROW_MATRICES>();
      for (var r = 0u; r < ROW_MATRICES; r++) {
        rows[r] = load_left(matrix_row(r) * x_PITCH + d * SIDE_QUADS, x_PITCH);
      }
      for (var c = 0u; c < COLUMN_MATRICES; c++) {
        let row = c / OUTPUT_MATRICES * TILE_OUTPUTS + matrix_output(c % OUTPUT_MATRICES);
        let start = weight_START + row * weight_PITCH + d * SIDE_QUADS;
        let columns = load_right_transposed(start, weight_PITCH);
        for (var r = 0u; r < ROW_MATRICES; r++) {
          (*tile)[r][c] = multiply_add(rows[r], columns, (*tile)[r][c]);
        }
      }
    }
  }
}

// A column is a row of the weight, or from TILE_OUTPUTS on of the gate.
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

// Four neighbouring sums, with the scaling of their columns undone.
fn sums_at(index: u32, column: u32, is_own: bool) -> vec4f {
  return floats[index] * vec4f(scaling_at(column, is_own).y, scaling_at(column + 1u, is_own).y,
                               scaling_at(column + 2u, is_own).y, scaling_at(column + 3u, is_own).y);
}

// Writes the SIDE rows that the subgroup has stored at `start`.
fn write_rows(task: Task, first_row: u32, start: u32, is_own: bool) {
  for (var i = subgroup_lane(); i < SIDE * OUTPUT_QUADS; i += SUBGROUP) {
    let token = task.first_token + first_row + i / OUTPUT_QUADS;
    let column = matrix_output(0u) + i % OUTPUT_QUADS * 4u;
    if token < params.tokens && task.first_output + column < params.out.width {
      let index = start + i / OUTPUT_QUADS * SUM_PITCH + i % OUTPUT_QUADS;
      let factor = bitcast<f32>(row_factors_bits(row_factors_row(0u, 0u, 0u), token));
      let quad = (task.first_output + column) / 4u;
      let biased = sums_at(index, column, is_own) * factor + bias_quad(bias_row(0u, 0u, 0u), quad);
      var gates = vec4f();
      if gate_PRESENT {
        gates = sums_at(index + OUTPUT_QUADS, TILE_OUTPUTS + column, is_own) * factor;
      }
      write_output(task.split, token, quad, biased, gates);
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
  let start = subgroup_index() * SIDE * SUM_PITCH;
  for (var r = 0u; r < ROW_MATRICES; r++) {
    for (var c = 0u; c < COLUMN_MATRICES; c++) {
      store_sums(tile[r][c], start + c * SIDE_QUADS, SUM_PITCH);
    }
    subgroup_barrier();
    write_rows(task, matrix_row(r), start, is_own);
    subgroup_barrier();
  }
}
