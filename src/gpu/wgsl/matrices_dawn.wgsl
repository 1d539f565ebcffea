// The functions of matrices_wgpu.wgsl, as Dawn spells them.
enable f16;
enable chromium_experimental_subgroup_matrix;
// Each subgroup has offsets of its own, which Dawn cannot tell are the same within it.
diagnostic(off, chromium.subgroup_matrix_uniformity);

alias Left = subgroup_matrix_left<f16, EDGE, EDGE>;
alias Right = subgroup_matrix_right<f16, EDGE, EDGE>;
alias Sums = subgroup_matrix_result<f32, EDGE, EDGE>;

fn multiply_add(left: Left, right: Right, sums: Sums) -> Sums {
  return subgroupMatrixMultiplyAccumulate(left, right, sums);
}

fn load_left(start: u32, pitch: u32) -> Left {
  return subgroupMatrixLoad<Left, row_major>(&halves, start, pitch);
}
fn load_right(start: u32, pitch: u32) -> Right {
  return subgroupMatrixLoad<Right, row_major>(&halves, start, pitch);
}
fn load_right_transposed(start: u32, pitch: u32) -> Right {
  return subgroupMatrixLoad<Right, col_major>(&halves, start, pitch);
}
fn load_sums(start: u32, pitch: u32) -> Sums {
  return subgroupMatrixLoad<Sums, row_major>(&floats, start, pitch);
}
fn store_sums(sums: Sums, start: u32, pitch: u32) {
  subgroupMatrixStore<row_major>(&floats, start, sums, pitch);
}
