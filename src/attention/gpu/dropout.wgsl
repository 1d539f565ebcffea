// See dropout.h, whose names these are. A row's seed is its start and its salt.

const GOLDEN_RATIO = 0x9e3779b9u;

fn mixed(words: vec4u, salts: vec4u) -> vec4u {
  let once = ((words ^ (words >> vec4u(16u))) * 0x7feb352du) ^ salts;
  let twice = (once ^ (once >> vec4u(15u))) * 0x846ca68bu;
  return twice ^ (twice >> vec4u(16u));
}

// Of four rows.
struct RowSeeds {
  starts: vec4u,
  salts: vec4u,
}

fn seeds_with(seeds: RowSeeds, numbers: vec4u) -> RowSeeds {
  return RowSeeds(seeds.salts ^ mixed(seeds.starts + GOLDEN_RATIO + numbers, vec4u()), seeds.starts);
}

// For packed rows.
fn row_seeds(s: Sequence, kv_head: u32, rows: vec4u) -> RowSeeds {
  var seeds = RowSeeds(vec4u(params.seed_start), vec4u(params.seed_salt));
  seeds = seeds_with(seeds, vec4u(step_bits(step_row(0u, 0u, 0u), 0u)));
  seeds = seeds_with(seeds, vec4u(params.first_sequence + s.index));
  seeds = seeds_with(seeds, params.first_head + kv_head * GROUP + rows % GROUP);
  return seeds_with(seeds_with(seeds, rows / GROUP), vec4u());
}

// Zeros for those of four (row, key) pairs that are dropped.
fn with_dropout(values: vec4f, seeds: RowSeeds, keys: vec4u) -> vec4f {
  if !DROPOUT { return values; }
  let draws = mixed(seeds.starts + keys * GOLDEN_RATIO, seeds.salts);
  return select(vec4f(), values, draws >= vec4u(params.dropout_threshold));
}
