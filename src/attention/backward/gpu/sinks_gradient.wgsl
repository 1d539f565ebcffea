// A workgroup, which is one team, sums the gradient of one head's sink over all of its rows.

fn statistic(entry: u32, head: u32, plane: u32, query: u32) -> f32 {
  let start = plane_start(entry, head / GROUP, plane, query);
  return bitcast<f32>(statistics_bits(start, head % GROUP));
}

fn run(head: u32, subgroup_width: u32) {
  let sink = logit_of(sinks_bits(sinks_row(0u, 0u, 0u), head));
  var sum = 0.0;
  for (var index = thread; index < params.entries * params.queries; index += THREADS) {
    let entry = index / params.queries;
    let query = index % params.queries;
    let level = statistic(entry, head, LEVEL, query);
    let delta = statistic(entry, head, DELTA, query);
    sum -= weights_of(vec4f(min(sink - level, 0.0))).x * delta;
  }
  sum = team_reduce(SUM, vec4f(sum), subgroup_width).x;
  if thread == 0u {
    let start = dsinks_row(0u, 0u, 0u);
    if params.adds != 0u { sum += bitcast<f32>(dsinks_bits(start, head)); }
    dsinks_set_bits(start, head, bitcast<u32>(sum));
  }
}
