// The functions of subgroups_apart.wgsl, where the whole workgroup must take part in every barrier.

fn subgroup_barrier() { workgroupBarrier(); }

fn any_in_subgroup(condition: bool) -> bool {
  workgroupBarrier();
  return any_in_workgroup(condition);
}

var<workgroup> vote: atomic<u32>;

fn start_votes() {
  if thread == 0u { atomicStore(&vote, 0u); }
}

fn any_in_workgroup(condition: bool) -> bool {
  if condition { atomicStore(&vote, 1u); }
  let is_carried = workgroupUniformLoad(&vote) != 0u;
  if thread == 0u { atomicStore(&vote, 0u); }
  return is_carried;
}
