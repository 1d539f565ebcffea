// How the threads of a subgroup wait for each other, where subgroups can go their own ways.

// Orders a subgroup's use of its own part of workgroup memory.
fn subgroup_barrier() { subgroupBarrier(); }

// True if the condition holds anywhere in the subgroup, and perhaps if it does in another. A barrier
// must come between two calls.
fn any_after_barrier(condition: bool) -> bool {
  subgroupBarrier();
  return subgroupAny(condition);
}
