// Linear for a few tokens, where reading the weight is the cost.
//
// A side is the rows that one load of 16 bytes covers: one of floats, or four quantized ones, in
// which case four interleaved teams read a tile between them. A team takes SIDES of them from the
// weight, and the same rows from a gate. Its lanes divide the rows into octets, and take ROUNDS of
// those in a turn, so that the loads can wait side by side. The norm is fused: each team sums the
// squares of x as it goes, and scales the products at the end.
//
// The weight's rows may go on in `tail`, which has a type of its own.

const ROW_BITS = countTrailingZeros(SIDE_ROWS);

fn side_dots(n: u32, octet: u32, x: mat2x4f) -> vec4f {
  if tail_PRESENT && n >= params.tail_start {
    return tail_dots(tail_row(0u, 0u, n - params.tail_start), octet, x);
  }
  return weight_dots(weight_row(0u, 0u, n), octet, x);
}

fn finish(t: u32, n: u32, product: f32, factor: f32) {
  if n >= params.out.width { return; }
  var y = (product + bitcast<f32>(bias_bits(bias_row(0u, 0u, 0u), n))) * factor;
  if ACCUMULATE { y += bitcast<f32>(out_bits(out_row(0u, 0u, t), n)); }
  out_set_bits(out_row(0u, 0u, t), n, bitcast<u32>(y));
}

fn run(workgroup: u32, subgroup_width: u32) {
  let t = workgroup % params.tokens;
  let n = (workgroup / params.tokens * TEAMS + team_index()) * SIDES * SIDE_ROWS;
  let last = (params.out.width - 1u) / SIDE_ROWS * SIDE_ROWS;

  var first_sums = vec4f();
  var second_sums = vec4f();  // Of the gate, or of the second side.
  var squares = 0.0;
  for (var first = 0u; first < OCTETS; first += ROUNDS * LANES) {
    for (var round = 0u; round < ROUNDS; round++) {
      let wanted = first + round * LANES + lane_index();
      let octet = min(wanted, OCTETS - 1u);
      var x = x_octet(x_row(0u, 0u, t), octet);
      if OCTETS % (ROUNDS * LANES) != 0u { x *= f32(wanted == octet); }
      if norm_PRESENT {
        squares += octet_dot(x, x);
        let factors = norm_octet(norm_row(0u, 0u, 0u), octet);
        x = mat2x4f(x[0] * factors[0], x[1] * factors[1]);
      }
      first_sums += side_dots(min(n, last), octet, x);
      if gate_PRESENT { second_sums += gate_dots(gate_row(0u, 0u, min(n, last)), octet, x); }
      if SIDES == 2u { second_sums += side_dots(min(n + SIDE_ROWS, last), octet, x); }
    }
  }

  // Neighbouring lanes first deal out a side's rows, so that one vector can make the other steps.
  let row = lane_index() % SIDE_ROWS;
  var totals = vec4f();
  totals.x = reduce_bits(SUM, first_sums, 0u, ROW_BITS, subgroup_width)[row];
  if gate_PRESENT || SIDES == 2u {
    totals.y = reduce_bits(SUM, second_sums, 0u, ROW_BITS, subgroup_width)[row];
  }
  if norm_PRESENT { totals.z = reduce_bits(SUM, vec4f(squares), 0u, ROW_BITS, subgroup_width).x; }
  totals = reduce_bits(SUM, totals, ROW_BITS, LANE_BITS, subgroup_width);
  let epsilon = params.epsilon_bits;  // naga cannot bitcast a constant.
  if norm_PRESENT { totals *= rms_scale(totals.z, params.x.width, bitcast<f32>(epsilon)); }

  if lane_index() < SIDES * SIDE_ROWS {
    let product = select(totals.y, totals.x, lane_index() < SIDE_ROWS);
    finish(t, n + lane_index(), product, select(1.0, silu(totals).y, gate_PRESENT));
  }
}
