// Attention for many rows, on matrix units.
//
// A workgroup takes TILE_ROWS rows through their keys, TILE_KEYS at a time, which it stages for all
// its subgroups. A step scores and weighs one tile while it adds the values of the one before. It has
// no branch, so that the compiler overlaps the two and starts the next tile's loads early. A tile
// that needs more care ends the run of steps, and is weighed again before its values are added.

// The values lag a tile behind the keys.
fn fetch_tiles(task: Task, of_keys: KeyTile, of_values: KeyTile) {
  k_fetch_tile(task, of_keys);
  v_fetch_tile(task, of_values);
}

// Gives whether the tile's weights must be made again.
fn take_step(task: Task, tile: KeyTile, sights: Sights, queries: ptr<function, Queries>,
             outputs: ptr<function, Outputs>, softmaxes: ptr<function, Softmaxes>) -> bool {
  var weights = Weights();
  store_scores(queries);
  load_weights(&weights);
  subgroup_barrier();
  var products = array<RowQuads, LANE_ROWS>();
  for (var r = 0u; r < LANE_ROWS; r++) { products[r] = load_products(r); }
  add_values(outputs, &weights);
  if ALWAYS_ADJUSTS {
    workgroupBarrier();
    return true;
  }
  var sums = array<vec2f, LANE_ROWS>();
  var did_suit = true;
  for (var r = 0u; r < LANE_ROWS; r++) {
    sums[r] = weigh_quickly(task, tile, r, products[r], sights[r], (*softmaxes)[r]);
    did_suit &= did_level_suit((*softmaxes)[r], sums[r]) | is_blind(sights[r]);
  }
  let needs_care = any_in_workgroup(!did_suit) | (needs_adjusting(task, tile) & !task.goes_by_bits);
  for (var r = 0u; r < LANE_ROWS; r++) {
    (*softmaxes)[r].sums += select(sums[r], vec2f(), needs_care);
  }
  return needs_care;
}

fn weigh_again(task: Task, tile: KeyTile, sights: Sights, has_outputs: bool,
               outputs: ptr<function, Outputs>, softmaxes: ptr<function, Softmaxes>) {
  var keep = RowValues();
  var has_moved = false;
  for (var r = 0u; r < LANE_ROWS; r++) {
    var softmax = (*softmaxes)[r];
    keep[r] = weigh_carefully(task, tile, r, sights[r], &softmax);
    has_moved |= keep[r] != 1.0;
    (*softmaxes)[r] = softmax;
  }
  rescale_if_any(has_moved & has_outputs, outputs, keep);
}

// `factor` undoes the scaling of V.
fn emit_rows(task: Task, outputs: ptr<function, Outputs>, softmaxes: Softmaxes, factor: f32) {
  var sums = RowValues();
  var corrections = RowValues();
  for (var r = 0u; r < LANE_ROWS; r++) {
    sums[r] = across_row(SUM, softmaxes[r].sums.x);
    let rounded = across_row(SUM, softmaxes[r].sums.y);
    corrections[r] = factor * sums[r] / select(rounded, 1.0, rounded == 0.0);
  }
  for (var part = 0u; part < VALUE_PARTS; part++) {
    subgroup_barrier();
    store_outputs(outputs, part);
    for (var r = 0u; r < LANE_ROWS; r++) {
      let values = load_products(r);
      for (var i = 0u; i < LANE_QUADS; i++) {
        emit(task, task.first_row + own_row(r), part * KEY_QUADS + own_quad(i),
             Partial(values[i] * corrections[r], softmaxes[r].level, sums[r]));
      }
    }
  }
}

fn attend(task: Task, subgroup_width: u32) {
  var next_tile = tile_from(task, task.keys_begin);
  let first_key = next_tile.first;
  if first_key < task.keys_end { fetch_tiles(task, next_tile, next_tile); }
  var queries = Queries();
  let scales = load_queries(task, &queries);
  let inverses = choose_factors();
  var outputs = Outputs();
  var softmaxes = Softmaxes();
  for (var r = 0u; r < LANE_ROWS; r++) {
    softmaxes[r] = Softmax(scales[r] * inverses.x * params.scale, FLOOR, vec2f());
    // The first step has no tile before it.
    for (var i = 0u; i < LANE_QUADS; i++) { halves[own_halves(r, i)] = Halves(); }
  }
  var next_sights = FetchedSights();
  if first_key < task.keys_end { next_sights = fetch_sights(task, next_tile); }
  start_votes();

  while next_tile.first < task.keys_end {
    var tile = next_tile;
    var sights = Sights();
    var needs_care = false;
    loop {
      tile = next_tile;
      next_tile = tile_after(task, tile);
      k_stage_tile();
      v_stage_tile();
      sights = sights_of(task, tile, next_sights);
      fetch_tiles(task, next_tile, tile);
      next_sights = fetch_sights(task, next_tile);
      workgroupBarrier();
      needs_care = take_step(task, tile, sights, &queries, &outputs, &softmaxes);
      if needs_care | (next_tile.first >= task.keys_end) { break; }
    }
    if needs_care { weigh_again(task, tile, sights, tile.first > first_key, &outputs, &softmaxes); }
  }
  v_stage_tile();
  workgroupBarrier();
  var weights = Weights();
  load_weights(&weights);
  add_values(&outputs, &weights);

  if did_everything_fit() {
    emit_rows(task, &outputs, softmaxes, inverses.y);
  } else {
    for (var row = thread; row < TILE_ROWS; row += THREADS) { attend_in_f32(task, row); }
  }
}
