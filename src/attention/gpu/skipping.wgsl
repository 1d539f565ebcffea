// How a task skips the keys that its mask hides, by the summary of summary.wgsl.

// In packed rows. A tile's rows lie in TILE_BANDS bands at most.
const BAND_ROWS = 32u * GROUP / SUMMARY_GROUP;

// The words for a packed row and a column of the mask. Rows past the task's last stand for that.
fn stretch_start(task: Task, row: u32, column: u32) -> u32 {
  return words_of(task.sequence, task.kv_head, min(row, task.last_row) / BAND_ROWS, column);
}

fn band_word(task: Task, band: u32, column: u32, word: u32) -> u32 {
  return summary_bits(stretch_start(task, task.first_row + band * BAND_ROWS, column), word);
}

// The blocks of this column's stretch that are of this kind in any of the task's bands.
fn blocks_of(task: Task, column: u32, kind: u32) -> u32 {
  var blocks = 0u;
  for (var band = 0u; band < TILE_BANDS; band++) { blocks |= band_word(task, band, column, kind); }
  return blocks;
}

// Narrows the task's keys to those from the first that it needs to the last.
fn with_mask(whole: Task) -> Task {
  var task = whole;
  let origin = task.sequence.first_key;
  var rows = array<u32, TILE_BANDS>();
  var graded = 0u;
  // x is for the visible keys, and y for the needed ones.
  var begins = vec2u(0xffffffffu);
  var ends = vec2u();
  for (var first = (origin + task.keys_begin) / STRETCH_KEYS * STRETCH_KEYS;
       first < origin + task.keys_end; first += STRETCH_KEYS) {
    let blocks = vec2u(blocks_of(task, first, VISIBLE), blocks_of(task, first, NEEDED));
    graded |= blocks_of(task, first, GRADED);
    for (var band = 0u; band < TILE_BANDS; band++) {
      rows[band] |= band_word(task, band, first, SERVED_ROWS);
    }
    let has_any = blocks != vec2u();
    begins = select(begins, min(begins, first + 32u * firstTrailingBit(blocks)), has_any);
    ends = select(ends, first + 32u * firstLeadingBit(blocks) + 32u, has_any);
  }
  for (var band = 0u; band < TILE_BANDS; band++) { task.needs_faint |= rows[band] != 0xffffffffu; }
  let has_faint = task.needs_faint & !MASK_IS_BOOLEAN;
  task.goes_by_bits = HAS_KEY_BITS & !has_faint & (graded == 0u);
  let keys = select(vec2u(begins.y, ends.y), vec2u(begins.x, ends.x), task.needs_faint);
  let held = clamp(keys, vec2u(origin + task.keys_begin), vec2u(origin + task.keys_end)) - origin;
  task.keys_begin = held.x;
  task.keys_end = held.y;
  return task;
}

// TILE_KEYS keys to work on, and whether the mask must be applied to them.
struct KeyTile {
  first: u32,
  is_masked: bool,
  // The summary's words up to this column, which are kept for the next tile.
  stretch_end: u32,
  wanted: u32,
  biased: u32,
}

// The task's first tile that starts at `earliest` or later. After the last it is at keys_end or later.
fn seek_tile(task: Task, earliest: KeyTile) -> KeyTile {
  var tile = earliest;
  if !summary_PRESENT { return tile; }
  let origin = task.sequence.first_key;
  var column = origin + tile.first;
  while column < origin + task.keys_end {
    if column >= tile.stretch_end {
      tile.stretch_end = (column / STRETCH_KEYS + 1u) * STRETCH_KEYS;
      tile.wanted = blocks_of(task, column, select(NEEDED, VISIBLE, task.needs_faint));
      tile.biased = blocks_of(task, column, BIASED);
    }
    let wanted = tile.wanted >> (column / 32u % 32u);
    if wanted != 0u {
      column = max(column, (column / 32u + firstTrailingBit(wanted)) * 32u);
      break;
    }
    column = tile.stretch_end;
  }
  let blocks = (column % 32u + TILE_KEYS + 31u) / 32u;
  // What lies in the next stretch counts as biased.
  let plain = ~tile.biased >> (column / 32u % 32u);
  tile.first = column - origin;
  tile.is_masked = (~plain & ((1u << blocks) - 1u)) != 0u;
  return tile;
}

fn tile_from(task: Task, key: u32) -> KeyTile {
  return seek_tile(task, KeyTile(key, mask_PRESENT, 0u, 0u, 0u));
}

// It loads less than `tile_from`, and takes three more registers.
fn tile_after(task: Task, tile: KeyTile) -> KeyTile {
  var earliest = tile;
  earliest.first += TILE_KEYS;
  return seek_tile(task, earliest);
}

// For `key_bits`, in a step of its own that nothing waits for: the key's word and the next.
fn fetch_key_bits(task: Task, row: u32, key: u32) -> vec2u {
  var words = vec2u();
  for (var i = 0u; i < 2u; i++) {
    let column = task.sequence.first_key + min(key + 32u * i, task.keys_end - 1u);
    let row_in_band = min(row, task.last_row) % BAND_ROWS * SUMMARY_GROUP / GROUP;
    words[i] = summary_bits(stretch_start(task, row, column),
                            key_bits_word(column / 32u % 32u, row_in_band));
  }
  return words;
}

// A bit for each of 32 keys from this one on, which is 0 if the task goes by bits and may leave it out.
fn key_bits(task: Task, key: u32, fetched: vec2u) -> u32 {
  let shift = (task.sequence.first_key + key) % 32u;
  let bits = (fetched.x >> shift) | ((fetched.y << 1u) << (31u - shift));
  let count = task.keys_end - min(key, task.keys_end);
  return select(0xffffffffu, extractBits(bits, 0u, count), task.goes_by_bits);
}
