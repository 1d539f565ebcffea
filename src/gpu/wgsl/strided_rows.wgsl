fn NAME_row(a: u32, b: u32, c: u32) -> u32 { return row_start(params.NAME, a, b, c); }
