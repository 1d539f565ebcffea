// For sum_gradients.wgsl: the gradient NAME, which may be absent. NAME_parts has the entries of one
// part after those of another. With no parts, the sum is 0.
fn sum_NAME(index: u32, part_keys: u32) {
  if index >= params.NAME_count { return; }
  let quad = index % params.NAME_quads;
  let row = index / params.NAME_quads % params.NAME_rows;
  let head = index / params.NAME_quads / params.NAME_rows % params.NAME_heads;
  let entry = index / params.NAME_quads / params.NAME_rows / params.NAME_heads;
  let parts = parts_of(row, part_keys, params.NAME_part_count);
  var sum = vec4f();
  // Several loads wait side by side.
  for (var first = parts.x; first < parts.y; first += 4u) {
    for (var i = 0u; i < 4u; i++) {
      let start =
          NAME_parts_row(min(first + i, parts.y - 1u) * params.NAME_entries + entry, head, row);
      sum += select(vec4f(), NAME_parts_quad(start, quad), first + i < parts.y);
    }
  }
  NAME_set_quad(NAME_row(entry, head, row), quad, sum);
}
