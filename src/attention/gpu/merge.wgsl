// Finishes rows whose keys were split. A team takes LANES quads of one row. Where rows are few,
// SHARERS teams divide the splits of one, so that their loads wait side by side rather than in turn.

const SLICES = (VALUE_QUADS + LANES - 1u) / LANES;

var<workgroup> team_totals: array<Partial, THREADS>;

fn run(workgroup: u32, subgroup_width: u32) {
  let item = (workgroup * TEAMS + team_index()) / SHARERS;
  let quad = item % SLICES * LANES + lane_index();
  let row = item / SLICES % params.rows;
  let head = item / SLICES / params.rows;

  var total = NOTHING;
  for (var split = team_index() % SHARERS; split < params.splits; split += SHARERS) {
    let start = partials_row(min(head, params.heads - 1u), row, split);
    let state = partials_quad(start, VALUE_QUADS);
    total = merged(total, Partial(partials_quad(start, min(quad, VALUE_QUADS)), state.x, state.y));
  }
  if SHARERS > 1u {
    team_totals[thread] = total;
    workgroupBarrier();
    if team_index() % SHARERS != 0u { return; }
    total = NOTHING;
    for (var team = 0u; team < SHARERS; team++) {
      total = merged(total, team_totals[thread + team * LANES]);
    }
  }
  if head < params.heads && quad < VALUE_QUADS {
    finish(head / params.kv_heads, head % params.kv_heads, row, quad, total);
  }
}
