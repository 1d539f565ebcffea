// How decode.wgsl reads NAME, which is k or v: a lane takes NAME_BLOCKS quads of each of four keys.
// They stay as they are stored until they are used, or the kernel would wait for them at once.

const NAME_RUNS = NAME_BLOCKS / NAME_RUN_QUADS;
// One scale for a whole row can wait for the score or the weight.
const NAME_SCALES_ROWS = NAME_BLOCK_QUADS == NAME_QUADS;

struct NAME_Loaded {
  runs: array<array<NAME_FetchedRun, NAME_RUNS>, 4>,
  scales: array<array<vec2u, NAME_RUNS>, 4>,
}

// A block's columns are the four keys, each of which has yet to be multiplied by its scale.
struct NAME_Widened {
  blocks: array<mat4x4f, NAME_BLOCKS>,
  scales: vec4f,
}

fn NAME_own_quad(block: u32) -> u32 {
  return (block / NAME_RUN_QUADS * LANES + lane_index()) * NAME_RUN_QUADS + block % NAME_RUN_QUADS;
}

// Runs past the row's end repeat the last one.
fn NAME_load(task: Task, keys: vec4u) -> NAME_Loaded {
  var loaded = NAME_Loaded();
  for (var i = 0u; i < 4u; i++) {
    let place = key_place(task, keys[i]);
    for (var b = 0u; b < NAME_BLOCKS; b++) {
      if b % NAME_RUN_QUADS == 0u {
        let quad = min(NAME_own_quad(b), NAME_QUADS - 1u);
        loaded.runs[i][b / NAME_RUN_QUADS] =
          NAME_fetch_run(NAME_row(place.x, task.kv_head, place.y), quad / NAME_RUN_QUADS);
        let block = select(quad / NAME_BLOCK_QUADS, 0u, NAME_SCALES_ROWS);
        loaded.scales[i][b / NAME_RUN_QUADS] =
          NAME_scales_fetch_word(NAME_scales_row(place.x, task.kv_head, place.y), block);
      }
    }
  }
  return loaded;
}

fn NAME_widened(loaded: NAME_Loaded, factor: f32) -> NAME_Widened {
  var widened = NAME_Widened();
  for (var i = 0u; i < 4u; i++) {
    for (var b = 0u; b < NAME_BLOCKS; b++) {
      let run = b / NAME_RUN_QUADS;
      var scale = 1.0;
      if NAME_scales_PRESENT { scale = bitcast<f32>(NAME_scales_unpack(loaded.scales[i][run])); }
      widened.blocks[b][i] = NAME_widen(loaded.runs[i][run], b % NAME_RUN_QUADS) *
                             select(scale, 1.0, NAME_SCALES_ROWS) * factor;
      widened.scales[i] = select(1.0, scale, NAME_SCALES_ROWS);
    }
  }
  return widened;
}
