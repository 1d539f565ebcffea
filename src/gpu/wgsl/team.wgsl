// A workgroup's THREADS form TEAMS of LANES threads each, LANE_STRIDE apart. All are powers of two.
// Every thread of the workgroup must reach a team's reduction together.

var<private> thread: u32;
var<workgroup> team_scratch: array<vec4f, THREADS>;

fn lane_index() -> u32 { return thread / LANE_STRIDE % LANES; }

fn team_index() -> u32 {
  return (thread / (LANES * LANE_STRIDE) * LANE_STRIDE + thread % LANE_STRIDE) % TEAMS;
}

const SUM = false;
const MAX = true;

// `own` of the thread whose index differs in these bits.
fn exchange_in_memory(own: vec4f, bits: u32) -> vec4f {
  workgroupBarrier();
  team_scratch[thread] = own;
  workgroupBarrier();
  return team_scratch[thread ^ bits];
}

// Combines the lanes whose indices differ in the bits from `first` up to `end`.
fn reduce_bits(operation: bool, own: vec4f, first: u32, end: u32, subgroup_width: u32) -> vec4f {
  var total = own;
  for (var bit = 0u; bit < LANE_BITS; bit++) {
    if bit >= first && bit < end {
      let other = exchange(total, LANE_STRIDE << bit, subgroup_width);
      total = select(total + other, max(total, other), operation);
    }
  }
  return total;
}

// Gives every lane the team's SUM or MAX, in an order that does not depend on the subgroups.
fn team_reduce(operation: bool, own: vec4f, subgroup_width: u32) -> vec4f {
  return reduce_bits(operation, own, 0u, LANE_BITS, subgroup_width);
}
