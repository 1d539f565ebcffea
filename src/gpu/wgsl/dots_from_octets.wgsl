// The product of one row's octet with x, where read_quantized.wgsl gives four rows'.
fn NAME_dots(row: u32, octet: u32, x: mat2x4f) -> vec4f {
  return vec4f(octet_dot(NAME_octet(row, octet), x), 0.0, 0.0, 0.0);
}
