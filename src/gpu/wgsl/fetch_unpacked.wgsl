// The functions of fetch_octets.wgsl, for any type and layout.
alias NAME_Fetched = mat2x4f;
fn NAME_fetch(row: u32, octet: u32) -> mat2x4f { return NAME_octet(row, octet); }
fn NAME_unpack(values: mat2x4f) -> mat2x4f { return values; }
fn NAME_times(values: mat2x4f, scale: f32) -> mat2x4f { return values * scale; }
