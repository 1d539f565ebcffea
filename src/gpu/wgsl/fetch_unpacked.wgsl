// The functions of fetch_octets.wgsl, for any type and layout.
alias NAME_Fetched = mat2x4f;
fn NAME_fetch(row: u32, octet: u32) -> mat2x4f { return NAME_octet(row, octet); }
fn NAME_times(values: mat2x4f, scale: f32) -> mat2x4f { return values * scale; }

fn NAME_narrowed(values: mat2x4f, factor: f32) -> Narrowed {
  return narrowed(values, select(1.0, factor, NAME_IS_SCALED));
}
