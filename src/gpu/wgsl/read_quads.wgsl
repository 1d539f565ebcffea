// The input NAME, whose rows are whole, aligned quads.
@group(0) @binding(SLOT) var<storage, read> NAME_data: array<TYPE_Quad>;

fn NAME_quad(row: u32, quad: u32) -> vec4f { return TYPE_widen(NAME_data[row + quad]); }
fn NAME_quad_bits(row: u32, quad: u32) -> vec4u { return TYPE_bits(NAME_data[row + quad]); }

// NAME_quad in two steps: a load of a run of quads, which nothing waits for, and then the arithmetic.
const NAME_RUN_QUADS = 1u;
alias NAME_FetchedRun = TYPE_Quad;
fn NAME_fetch_run(row: u32, run: u32) -> TYPE_Quad { return NAME_data[row + run]; }
fn NAME_widen(fetched: TYPE_Quad, quad: u32) -> vec4f { return TYPE_widen(fetched); }
