// Adds up the parts that gradients were left in. A thread takes a quad of one of them.

fn run(workgroup: u32, subgroup_width: u32) {
  let index = workgroup * THREADS + thread;
  sum_dq(index, params.part_keys);
  sum_dk(index - params.dq_count, 0u);
  sum_dv(index - params.dq_count - params.dk_count, 0u);
}

// The parts that a row has, where each is of this many keys. With 0, it has all.
fn parts_of(query: u32, part_keys: u32, parts: u32) -> vec2u {
  if part_keys == 0u { return vec2u(0u, parts); }
  let keys = keys_between(sequence_at(0u), query, query);
  return select(vec2u(), vec2u(keys.x, keys.y + part_keys - 1u) / part_keys, keys.x < keys.y);
}
