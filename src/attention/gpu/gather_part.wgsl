// For gather.wgsl: the matrix NAME, which may be absent.
fn copy_NAME(i: u32) {
  if i >= params.NAME_elements { return; }
  let bits = NAME_bits(NAME_row(0u, 0u, i / params.NAME_width), i % params.NAME_width);
  out_set_bits(out_row(0u, 0u, 0u), params.NAME_start + i, bits);
}
