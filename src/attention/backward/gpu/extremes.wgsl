// The sizes that decide how the matrix kernel scales a KV head of a sequence into f16's range.
// `extremes` is [sequences, KV heads, chunks, EXTREMES], and each word is the largest in its chunk
// of these bits of floats:

// The sum of the magnitudes in a row of dout.
const LARGEST_DOUT = 0u;
const LARGEST_DELTA = 1u;
// The largest magnitude in a row of q, k and v: three words.
const LARGEST_OPERANDS = 2u;
// The same inverted, where that is not 0. So they give the least.
const LEAST_OPERANDS = 5u;
const EXTREMES = 8u;
