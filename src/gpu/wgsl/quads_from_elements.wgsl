// Zeros past the row's end.
fn NAME_quad_bits(row: u32, quad: u32) -> vec4u {
  let columns = 4u * quad + vec4u(0u, 1u, 2u, 3u);
  let held = min(columns, vec4u(params.NAME.width - 1u));
  let bits = vec4u(NAME_bits(row, held.x), NAME_bits(row, held.y),
                   NAME_bits(row, held.z), NAME_bits(row, held.w));
  return select(vec4u(), bits, columns == held);
}

fn NAME_quad(row: u32, quad: u32) -> vec4f { return bitcast<vec4f>(NAME_quad_bits(row, quad)); }

const NAME_RUN_QUADS = 1u;
alias NAME_FetchedRun = vec4f;
fn NAME_fetch_run(row: u32, run: u32) -> vec4f { return NAME_quad(row, run); }
fn NAME_widen(fetched: vec4f, quad: u32) -> vec4f { return fetched; }
