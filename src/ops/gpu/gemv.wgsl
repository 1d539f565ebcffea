// Linear for a few tokens, where reading the weight is the cost.
//
// A side is the rows that one load of 16 bytes covers: one of floats, or four quantized ones, in
// which case four interleaved teams read a tile between them. A team takes SIDES of them from the
// weight, and the same rows from a gate. Its lanes divide the rows into octets, and take ROUNDS of
// those in a turn, so that the loads can wait side by side. The norm is fused: each team sums the
// squares of x as it goes, and scales the products at the end.
//
// A workgroup takes TOKENS tokens past the same loads of the weight.
//
// The weight's rows may go on in `tail`, which has a type of its own.

const ROW_BITS = countTrailingZeros(SIDE_ROWS);
const HAS_SECOND = gate_PRESENT || SIDES == 2u;

alias ByToken = array<vec4f, TOKENS>;

// A lane's shares of the sums.
struct Shares {
  first: ByToken,
  second: ByToken,  // Of the gate, or of the second side.
  squares: array<f32, TOKENS>,
}

fn side_dots(is_tail: bool, n: u32, octet: u32, x: mat2x4f) -> vec4f {
  if is_tail { return tail_dots(tail_row(0u, 0u, n - params.tail_start), octet, x); }
  return weight_dots(weight_row(0u, 0u, n), octet, x);
}

fn multiply(is_tail: bool, first_token: u32, n: u32, second_n: u32) -> Shares {
  var shares = Shares();
  for (var first = 0u; first < OCTETS; first += ROUNDS * LANES) {
    for (var round = 0u; round < ROUNDS; round++) {
      let wanted = first + round * LANES + lane_index();
      let octet = min(wanted, OCTETS - 1u);
      let factors = norm_octet(norm_row(0u, 0u, 0u), octet);
      for (var t = 0u; t < TOKENS; t++) {
        var x = x_octet(x_row(0u, 0u, min(first_token + t, params.tokens - 1u)), octet);
        if OCTETS % (ROUNDS * LANES) != 0u { x *= f32(wanted == octet); }
        if norm_PRESENT {
          shares.squares[t] += octet_dot(x, x);
          x = mat2x4f(x[0] * factors[0], x[1] * factors[1]);
        }
        shares.first[t] += side_dots(is_tail, n, octet, x);
        if gate_PRESENT { shares.second[t] += gate_dots(gate_row(0u, 0u, n), octet, x); }
        if SIDES == 2u { shares.second[t] += side_dots(is_tail, second_n, octet, x); }
      }
    }
  }
  return shares;
}

fn finish(t: u32, n: u32, product: f32, factor: f32) {
  if n >= params.out.width || t >= params.tokens { return; }
  var y = (product + bitcast<f32>(bias_bits(bias_row(0u, 0u, 0u), n))) * factor;
  if ACCUMULATE { y += bitcast<f32>(out_bits(out_row(0u, 0u, t), n)); }
  out_set_bits(out_row(0u, 0u, t), n, bitcast<u32>(y));
}

// Neighbouring lanes deal out a side's rows, so that one vector can hold both sides and the squares.
fn for_own_row(first: vec4f, second: vec4f, squares: f32, subgroup_width: u32) -> vec4f {
  let row = lane_index() % SIDE_ROWS;
  var own = vec4f();
  own.x = reduce_bits(SUM, first, 0u, ROW_BITS, subgroup_width)[row];
  if HAS_SECOND { own.y = reduce_bits(SUM, second, 0u, ROW_BITS, subgroup_width)[row]; }
  if norm_PRESENT { own.z = reduce_bits(SUM, vec4f(squares), 0u, ROW_BITS, subgroup_width).x; }
  return own;
}

// The next lanes deal out the tokens. At each bit a lane hands over half of those that it has left.
fn for_own_token(sums: ByToken, subgroup_width: u32) -> vec4f {
  var left = sums;
  for (var bit = 0u; bit < TOKEN_BITS; bit++) {
    let is_odd = (lane_index() & (SIDE_ROWS << bit)) != 0u;
    for (var pair = 0u; pair < TOKEN_PAIRS; pair++) {
      if pair < (TOKEN_PAIRS >> bit) {
        let even = left[2u * pair];
        let odd = left[2u * pair + 1u];
        let lanes = (LANE_STRIDE * SIDE_ROWS) << bit;
        left[pair] =
            select(even, odd, is_odd) + exchange(select(odd, even, is_odd), lanes, subgroup_width);
      }
    }
  }
  return reduce_bits(SUM, left[0], ROW_BITS + TOKEN_BITS, LANE_BITS, subgroup_width);
}

fn run(workgroup: u32, subgroup_width: u32) {
  let groups = (params.tokens + TOKENS - 1u) / TOKENS;
  let first_token = workgroup % groups * TOKENS;
  let n = (workgroup / groups * TEAMS + team_index()) * SIDES * SIDE_ROWS;
  let last = (params.out.width - 1u) / SIDE_ROWS * SIDE_ROWS;

  // A branch within the loop would keep its loads from waiting side by side.
  var shares = Shares();
  if tail_PRESENT && n >= params.tail_start {
    shares = multiply(true, first_token, min(n, last), min(n + SIDE_ROWS, last));
  } else {
    shares = multiply(false, first_token, min(n, last), min(n + SIDE_ROWS, last));
  }

  var sums = ByToken();
  for (var t = 0u; t < TOKENS; t++) {
    sums[t] = for_own_row(shares.first[t], shares.second[t], shares.squares[t], subgroup_width);
  }
  var totals = for_own_token(sums, subgroup_width);
  let epsilon = params.epsilon_bits;  // naga cannot bitcast a constant.
  if norm_PRESENT { totals *= rms_scale(totals.z, params.x.width, bitcast<f32>(epsilon)); }

  let side = lane_index() / (SIDE_ROWS * TOKENS);
  if side < SIDES {
    finish(first_token + lane_index() / SIDE_ROWS % TOKENS,
           n + side * SIDE_ROWS + lane_index() % SIDE_ROWS, select(totals.y, totals.x, side == 0u),
           select(1.0, activated(totals, IS_GELU).y, gate_PRESENT));
  }
}
