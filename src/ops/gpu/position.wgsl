// Where a row lies in its sequence. A position before the start wraps round to a huge one.

fn position_of(row: u32, rows: u32) -> u32 {
  if positions_PRESENT { return positions_bits(positions_row(0u, 0u, 0u), row); }
  if !length_PRESENT { return row; }
  return length_bits(length_row(0u, 0u, 0u), 0u) - rows + row;
}
