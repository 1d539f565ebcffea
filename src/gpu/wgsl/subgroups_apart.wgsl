// How threads wait for each other and vote, where subgroups can go their own ways.

// Orders a subgroup's use of its own part of workgroup memory.
fn subgroup_barrier() { subgroupBarrier(); }

// A subgroup's barrier. True if the condition holds anywhere in it, and perhaps if in another.
fn any_in_subgroup(condition: bool) -> bool {
  subgroupBarrier();
  return subgroupAny(condition);
}

// The last turn in which a thread said yes, so that nothing need be cleared.
var<workgroup> vote: u32;
var<private> turn: u32;

fn start_votes() {
  if thread == 0u { vote = 0u; }
}

// A workgroup's barrier. Another must come between it and the last vote, or `start_votes`.
fn any_in_workgroup(condition: bool) -> bool {
  turn++;
  if condition { vote = turn; }
  workgroupBarrier();
  return vote == turn;
}
