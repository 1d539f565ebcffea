// How matrix_prefill.wgsl stages NAME, which is k or v: by staged.wgsl, times the scales of an i8.

var<private> NAME_fetched_scales: array<vec2u, NAME_ROUNDS>;

fn NAME_place(task: Task, first_key: u32, key: u32, octet: u32) -> vec2u {
  let place = key_place(task, first_key + key);
  return vec2u(NAME_row(place.x, task.kv_head, place.y), octet);
}

fn NAME_fetch_tile(task: Task, tile: KeyTile) {
  NAME_fetch_block(task, tile.first);
  for (var round = 0u; round < NAME_ROUNDS; round++) {
    let place = key_place(task, tile.first + NAME_block_row(round));
    let block = min(2u * NAME_block_octet(round), NAME_QUADS - 1u) / NAME_BLOCK_QUADS;
    NAME_fetched_scales[round] =
      NAME_scales_fetch_word(NAME_scales_row(place.x, task.kv_head, place.y), block);
  }
}

fn NAME_with_scale(round: u32) -> NAME_Fetched {
  if !NAME_scales_PRESENT { return NAME_fetched[round]; }
  return NAME_times(NAME_fetched[round], bitcast<f32>(NAME_scales_unpack(NAME_fetched_scales[round])));
}

fn NAME_stage_tile() {
  for (var round = 0u; round < NAME_ROUNDS; round++) { NAME_fetched[round] = NAME_with_scale(round); }
  NAME_stage_block();
}
