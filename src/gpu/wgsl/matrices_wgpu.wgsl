// The matrix units, as wgpu spells them. See matrices.wgsl.
enable f16;
enable wgpu_cooperative_matrix;

alias Left = coop_matEDGExEDGE<f16, A>;
alias Right = coop_matEDGExEDGE<f16, B>;
alias Sums = coop_matEDGExEDGE<f32, C>;

fn multiply_add(left: Left, right: Right, sums: Sums) -> Sums {
  return coopMultiplyAdd(left, right, sums);
}

// Rows are `pitch` quads apart. wgpu's "T" means row by row.
fn load_left(start: u32, pitch: u32) -> Left { return coopLoadT<Left>(&halves[start], pitch); }
fn load_right(start: u32, pitch: u32) -> Right { return coopLoadT<Right>(&halves[start], pitch); }
fn load_right_transposed(start: u32, pitch: u32) -> Right {
  return coopLoad<Right>(&halves[start], pitch);
}
fn load_sums(start: u32, pitch: u32) -> Sums { return coopLoadT<Sums>(&floats[start], pitch); }
fn store_sums(sums: Sums, start: u32, pitch: u32) { coopStoreT(sums, &floats[start], pitch); }
