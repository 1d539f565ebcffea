// The arithmetic between the backward pass's products, for four (row, key) pairs at a time.

struct Statistics {
  levels: vec4f,
  deltas: vec4f,
  excesses: vec4f,
  seeds: RowSeeds,
}

// The kernel defines `plane_bits`, which gives four rows' words.
fn statistics_of(task: Task, rows: vec4u) -> Statistics {
  var known = Statistics();
  known.levels = bitcast<vec4f>(plane_bits(task, LEVEL, rows));
  known.deltas = bitcast<vec4f>(plane_bits(task, DELTA, rows));
  if MAY_DROWN { known.excesses = bitcast<vec4f>(plane_bits(task, EXCESS, rows)); }
  if DROPOUT {
    known.seeds = RowSeeds(plane_bits(task, SEED, rows), plane_bits(task, SEED + 1u, rows));
  }
  return known;
}

fn statistic_bits(task: Task, plane: u32, row: u32) -> u32 {
  let s = task.sequence;
  return statistics_bits(plane_start(s.q_entry, task.kv_head, plane, s.first_query),
                         min(row, task.last_row));
}

// Whether each of four columns is one of the task's, and within the bounds of its line.
fn are_met(task: Task, lines: vec4u, columns: vec4u) -> vec4<bool> {
  var firsts = vec4u();
  var ends = vec4u();
  for (var i = 0u; i < 4u; i++) {
    let bounds = columns_between(task.sequence, lines[i], lines[i]);
    firsts[i] = bounds.x;
    ends[i] = select(0u, min(bounds.y, task.columns_end), lines[i] < task.lines_end);
  }
  return (columns >= firsts) & (columns < ends);
}

// Both times 2^WEIGHT_EXPONENT. The weights lack dropout's factor.
struct Derivatives {
  weights: vec4f,
  dscores: vec4f,
}

fn derivatives_of(task: Task, tile: ColumnTile, lines: vec4u, columns: vec4u, known: Statistics,
                  products: vec4f, dweights: vec4f) -> Derivatives {
  let rows = select(lines, columns, BY_KEYS);
  let keys = select(columns, lines, BY_KEYS);
  var scores = products;
  var slopes = vec4f(1.0);
  if SOFTCAP {
    scores = capped(scores);
    let tanh = 0.25 * clamp(scores * params.four_over_softcap, vec4f(-4.0), vec4f(4.0));
    slopes -= tanh * tanh;
  }
  scores = biased(task, scores, rows, keys, tile.is_masked);
  // The forward pass may have rounded a large score to less.
  let depths = min(scores - known.levels, vec4f()) - known.excesses;
  let counts = are_met(task, lines, columns) & (depths > vec4f(-80.0));
  let weights = select(vec4f(), exp2(fma(depths, vec4f(LOG2_E), vec4f(WEIGHT_EXPONENT))), counts);
  let kept =
      with_dropout(dweights * select(1.0, params.dropout_factor, DROPOUT), known.seeds, keys);
  return Derivatives(with_dropout(weights, known.seeds, keys),
                     weights * (kept - known.deltas) * slopes);
}
