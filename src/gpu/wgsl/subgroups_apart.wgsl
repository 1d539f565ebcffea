// How threads wait for each other and vote, where subgroups can go their own ways.

// Orders a subgroup's use of its own part of workgroup memory.
fn subgroup_barrier() { subgroupBarrier(); }

// A subgroup's barrier. True if the condition holds anywhere in it, and perhaps if in another.
fn any_in_subgroup(condition: bool) -> bool {
  subgroupBarrier();
  return subgroupAny(condition);
}

// The last turn in which a thread said yes. The next turn may begin before every thread has read the
// result of this one, so they take the two by turns.
var<workgroup> votes: array<u32, 2>;
var<private> turn: u32;

// A workgroup's barrier must follow before the first vote.
fn start_votes() {
  if thread < 2u { votes[thread] = 0u; }
}

// A workgroup's barrier.
fn any_in_workgroup(condition: bool) -> bool {
  turn++;
  if condition { votes[turn % 2u] = turn; }
  workgroupBarrier();
  return votes[turn % 2u] == turn;
}
