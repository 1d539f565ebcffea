// The optional tensor NAME, not given: code under `if NAME_PRESENT` must still compile.
fn NAME_row(a: u32, b: u32, c: u32) -> u32 { return 0u; }
fn NAME_bits(row: u32, column: u32) -> u32 { return 0u; }
fn NAME_quad(row: u32, quad: u32) -> vec4f { return vec4f(); }
fn NAME_octet(row: u32, octet: u32) -> mat2x4f { return mat2x4f(); }
fn NAME_as_stored(bits: u32) -> u32 { return bits; }
fn NAME_set_bits(row: u32, column: u32, bits: u32) {}
fn NAME_set_quad(row: u32, quad: u32, values: vec4f) {}
const NAME_RUN_QUADS = 1u;
alias NAME_FetchedRun = vec4f;
fn NAME_fetch_run(row: u32, run: u32) -> vec4f { return vec4f(); }
fn NAME_widen(fetched: vec4f, quad: u32) -> vec4f { return fetched; }
fn NAME_fetch_word(row: u32, column: u32) -> vec2u { return vec2u(); }
fn NAME_unpack(fetched: vec2u) -> u32 { return 0u; }
