// The kernels that come before the backward pass's products. A workgroup takes a chunk of one KV
// head of a sequence: TEAMS rows in every `params.chunks` · TEAMS. A team takes a row.

struct Chunk {
  sequence: Sequence,
  kv_head: u32,
  index: u32,
}

fn chunk_of(workgroup: u32) -> Chunk {
  let head = workgroup / params.chunks;
  return Chunk(sequence_at(head / params.kv_heads), head % params.kv_heads,
               workgroup % params.chunks);
}

// For a word of extremes.wgsl. Every thread gives the largest that it has seen.
var<workgroup> largest_words: array<atomic<u32>, EXTREMES>;

fn start_extremes() {
  if thread < EXTREMES { atomicStore(&largest_words[thread], 0u); }
  workgroupBarrier();
}

fn note_extreme(word: u32, bits: u32) {
  if extremes_PRESENT && lane_index() == 0u { atomicMax(&largest_words[word], bits); }
}

fn write_extremes(chunk: Chunk, first: u32, end: u32) {
  workgroupBarrier();
  if thread >= first && thread < end {
    extremes_set_bits(extremes_row(chunk.sequence.index, chunk.kv_head, chunk.index), thread,
                      atomicLoad(&largest_words[thread]));
  }
}

// Of a float's magnitude. They sort as the magnitudes do, and put a NaN last.
fn size_bits(value: f32) -> u32 { return bitcast<u32>(value) & 0x7fffffffu; }
