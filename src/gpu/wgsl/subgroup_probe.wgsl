// Counts the threads whose every shuffle reaches the thread that with_subgroups.wgsl expects.

@group(0) @binding(0) var<storage, read_write> right: atomic<u32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) index: u32, @builtin(subgroup_size) width: u32) {
  var misplaced = 0u;
  for (var bits = 1u; bits < min(width, THREADS); bits *= 2u) {
    misplaced |= subgroupShuffleXor(index, bits) ^ index ^ bits;
  }
  if misplaced == 0u { atomicAdd(&right, 1u); }
}
