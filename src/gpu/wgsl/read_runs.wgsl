// The i8 input NAME, whose rows are whole, aligned runs of four quads: 16 bytes to a load.
@group(0) @binding(SLOT) var<storage, read> NAME_data: array<vec4u>;

const NAME_RUN_QUADS = 4u;
alias NAME_FetchedRun = vec4u;
fn NAME_fetch_run(row: u32, run: u32) -> vec4u { return NAME_data[row + run]; }
fn NAME_widen(fetched: vec4u, quad: u32) -> vec4f { return i8_widen(fetched[quad]); }
