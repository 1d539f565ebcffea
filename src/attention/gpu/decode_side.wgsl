// How decode.wgsl reads NAME, which is k or v: a lane takes NAME_BLOCKS quads of each of four keys.
// They stay as they are stored until they are used, or the kernel would wait for them at once.

// One scale for a whole row can wait for the score or the weight.
const NAME_SCALES_ROWS = NAME_BLOCK_QUADS == NAME_QUADS;

struct NAME_Loaded {
  quads: array<array<NAME_FetchedQuad, NAME_BLOCKS>, 4>,
  scales: array<array<vec2u, NAME_BLOCKS>, 4>,
}

// A block's columns are the four keys, each of which has yet to be multiplied by its scale.
struct NAME_Widened {
  blocks: array<mat4x4f, NAME_BLOCKS>,
  scales: vec4f,
}

// Quads past the row's end repeat the last one.
fn NAME_load(task: Task, keys: vec4u) -> NAME_Loaded {
  var loaded = NAME_Loaded();
  for (var i = 0u; i < 4u; i++) {
    let place = key_place(task, keys[i]);
    for (var b = 0u; b < NAME_BLOCKS; b++) {
      let quad = min(own_quad(b), NAME_QUADS - 1u);
      loaded.quads[i][b] = NAME_fetch_quad(NAME_row(place.x, task.kv_head, place.y), quad);
      let block = select(quad / NAME_BLOCK_QUADS, 0u, NAME_SCALES_ROWS);
      loaded.scales[i][b] =
        NAME_scales_fetch_word(NAME_scales_row(place.x, task.kv_head, place.y), block);
    }
  }
  return loaded;
}

fn NAME_widened(loaded: NAME_Loaded, factor: f32) -> NAME_Widened {
  var widened = NAME_Widened();
  for (var i = 0u; i < 4u; i++) {
    for (var b = 0u; b < NAME_BLOCKS; b++) {
      var scale = 1.0;
      if NAME_scales_PRESENT { scale = bitcast<f32>(NAME_scales_unpack(loaded.scales[i][b])); }
      widened.blocks[b][i] =
        NAME_widen(loaded.quads[i][b]) * select(scale, 1.0, NAME_SCALES_ROWS) * factor;
      widened.scales[i] = select(1.0, scale, NAME_SCALES_ROWS);
    }
  }
  return widened;
}
