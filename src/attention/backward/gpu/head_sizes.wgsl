// Reads extremes.wgsl for a task, which all of a workgroup must do together.

// Within these, products of the factors cannot overflow.
const LEAST_SIZE = 0x1p-40f;
const LARGEST_SIZE = 0x1p40f;
// Rows further apart than this would cost the small ones, or their derivatives, digits.
const WIDEST_SPREAD = 0x1p16f;

var<workgroup> head_words: array<atomic<u32>, EXTREMES>;
var<workgroup> does_head_fit: bool;

fn three_words(first: u32) -> vec3u {
  return vec3u(atomicLoad(&head_words[first]), atomicLoad(&head_words[first + 1u]),
               atomicLoad(&head_words[first + 2u]));
}

// Of q, k, v and dout. These two can be asked after `does_fit`.
fn largest_bits() -> vec4u {
  return vec4u(three_words(LARGEST_OPERANDS), atomicLoad(&head_words[LARGEST_DOUT]));
}
fn largest_delta_bits() -> u32 { return atomicLoad(&head_words[LARGEST_DELTA]); }

// If the head does not, the plain kernel takes it. That also hands on any infinity or NaN in dout.
fn does_fit(task: Task) -> bool {
  if thread < EXTREMES { atomicStore(&head_words[thread], 0u); }
  var own = 0u;
  for (var chunk = thread / EXTREMES; chunk < params.chunks; chunk += THREADS / EXTREMES) {
    let row = extremes_row(task.sequence.index, task.kv_head, chunk);
    own = max(own, extremes_bits(row, thread % EXTREMES));
  }
  workgroupBarrier();
  atomicMax(&head_words[thread % EXTREMES], own);
  workgroupBarrier();

  if thread == 0u {
    let largest = largest_bits();
    let least =
        bitcast<vec3f>(min(~three_words(LEAST_OPERANDS), vec3u(bitcast<u32>(LARGEST_SIZE))));
    does_head_fit = all(largest <= vec4u(bitcast<u32>(LARGEST_SIZE))) &&
                    all((largest == vec4u()) | (largest >= vec4u(bitcast<u32>(LEAST_SIZE)))) &&
                    all(bitcast<vec3f>(largest.xyz) <= least * WIDEST_SPREAD) &&
                    largest_delta_bits() <= bitcast<u32>(LARGEST_SIZE * LARGEST_SIZE);
  }
  return workgroupUniformLoad(&does_head_fit);
}
