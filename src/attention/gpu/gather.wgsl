// Copies the matrices that gather_part.wgsl is added for into `out`, as 32 bits for each element.
// Thread i takes element i of each.

fn run(workgroup: u32, subgroup_width: u32) {
  let i = workgroup * THREADS + thread;
  copy_x0(i);
  copy_x1(i);
  copy_x2(i);
  copy_x3(i);
  copy_x4(i);
  copy_x5(i);
  copy_x6(i);
  copy_x7(i);
}
