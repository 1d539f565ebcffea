// The input NAME, whose rows are whole, aligned quads.
@group(0) @binding(SLOT) var<storage, read> NAME_data: array<TYPE_Quad>;

fn NAME_quad(row: u32, quad: u32) -> vec4f { return TYPE_widen(NAME_data[row + quad]); }
fn NAME_quad_bits(row: u32, quad: u32) -> vec4u { return TYPE_bits(NAME_data[row + quad]); }
