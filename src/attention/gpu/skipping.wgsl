// How a task skips the keys that its mask hides, by what summarize_mask.wgsl found.

const STRETCH_KEYS = 1024u;
// In packed rows. A tile's rows lie in TILE_BANDS bands at most.
const BAND_ROWS = 32u * GROUP / SUMMARY_GROUP;

// A stretch's words for one of the task's bands. Those past its last repeat that one.
fn band_words(task: Task, band: u32, stretch: u32) -> vec4u {
  let own = min(task.first_row / BAND_ROWS + band, task.last_row / BAND_ROWS);
  let start = summary_row(slot_of(Tiles(32u, SUMMARY_GROUP), task.sequence, own),
                          min(task.kv_head, params.summary_heads - 1u), stretch);
  return vec4u(summary_bits(start, 0u), summary_bits(start, 1u), summary_bits(start, 2u),
               summary_bits(start, 3u));
}

// Narrows the task's keys to those from the first that it needs to the last.
fn with_mask(whole: Task) -> Task {
  var task = whole;
  let origin = task.sequence.first_key;
  var rows = array<u32, TILE_BANDS>();
  // x is for the keys that are not hidden, and y for those that are not faint either.
  var begins = vec2u(0xffffffffu);
  var ends = vec2u();
  for (var first = (origin + task.keys_begin) / STRETCH_KEYS * STRETCH_KEYS;
       first < origin + task.keys_end; first += STRETCH_KEYS) {
    var blocks = vec2u();
    for (var band = 0u; band < TILE_BANDS; band++) {
      let words = band_words(task, band, first / STRETCH_KEYS);
      blocks |= words.xy;
      rows[band] |= words.w;
    }
    let has_any = blocks != vec2u();
    begins = select(begins, min(begins, first + 32u * firstTrailingBit(blocks)), has_any);
    ends = select(ends, first + 32u * firstLeadingBit(blocks) + 32u, has_any);
  }
  for (var band = 0u; band < TILE_BANDS; band++) { task.needs_faint |= rows[band] != 0xffffffffu; }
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
}

// The task's first tile that starts at this key or later. After the last it is at keys_end or later.
fn tile_from(task: Task, key: u32) -> KeyTile {
  if !summary_PRESENT { return KeyTile(key, mask_PRESENT); }
  let origin = task.sequence.first_key;
  var column = origin + key;
  while column < origin + task.keys_end {
    var words = vec4u();
    for (var band = 0u; band < TILE_BANDS; band++) {
      words |= band_words(task, band, column / STRETCH_KEYS);
    }
    let needed = select(words.y, words.x, task.needs_faint) >> (column / 32u % 32u);
    if needed != 0u {
      column = max(column, (column / 32u + firstTrailingBit(needed)) * 32u);
      let blocks = (column % 32u + TILE_KEYS + 31u) / 32u;
      // What lies in the next stretch counts as biased.
      let plain = ~words.z >> (column / 32u % 32u);
      return KeyTile(column - origin, (~plain & ((1u << blocks) - 1u)) != 0u);
    }
    column = (column / STRETCH_KEYS + 1u) * STRETCH_KEYS;
  }
  return KeyTile(column - origin, true);
}
