// The tiles of columns that a task of backward_task.wgsl works on. It skips those that its mask
// hides, by the summary of summary.wgsl.

struct ColumnTile {
  first: u32,
  // Whether the mask must be applied.
  is_masked: bool,
}

// Whether the tile has a visible key, and whether a biased one.
fn kinds_in(task: Task, first_column: u32) -> vec2<bool> {
  let lines = vec2u(task.first_line, task.lines_end - 1u);
  let columns = vec2u(first_column, min(first_column + TILE_COLUMNS, task.columns_end) - 1u);
  let bands = select(lines, columns, BY_KEYS) / (32u * GROUP / SUMMARY_GROUP);
  let blocks = (task.sequence.first_key + select(columns, lines, BY_KEYS)) / 32u;
  var kinds = vec2u();
  for (var band = bands.x; band <= bands.y; band++) {
    for (var block = blocks.x; block <= blocks.y; block++) {
      let start = words_of(task.sequence, task.kv_head, band, 32u * block);
      kinds |=
          vec2u(summary_bits(start, VISIBLE), summary_bits(start, BIASED)) >> vec2u(block % 32u);
    }
  }
  return (kinds & vec2u(1u)) != vec2u();
}

// The first that starts at `column` or later. After the last it is at columns_end or later.
fn tile_from(task: Task, column: u32) -> ColumnTile {
  var tile = ColumnTile(column, mask_PRESENT);
  if !summary_PRESENT { return tile; }
  for (; tile.first < task.columns_end; tile.first += TILE_COLUMNS) {
    let kinds = kinds_in(task, tile.first);
    tile.is_masked = kinds.y;
    if kinds.x { break; }
  }
  return tile;
}
