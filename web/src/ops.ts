// The kernels of a transformer, as data. `T` is Tensor or GpuTensor.
//
// Activations are f32 with contiguous rows. Weights, biases and caches are f32, f16 or bf16. On a GPU
// an output must not share its buffer with another operand.
import type { Precision } from './tensor.js';

/** A matrix [N,K], whole or as parts of whole rows. So Q, K and V make one weight with no copy. */
export type Weight<T> = T | readonly T[];

/** RMSNorm over the last axis: x · weight / sqrt(mean(x²) + epsilon). */
export interface Norm<T> {
  weight: T;
  /** The default is 1e-6. */
  epsilon?: number;
}

interface Positioned<T> {
  /**
   * i32 [1], read when the op runs: the sequence's length with these rows, so that row t of T has
   * position length - T + t. Without it, row t has position t.
   */
  length?: T;
  /** i32 [T]. Takes the place of `length`, for tokens of several sequences. */
  positions?: T;
}

/** out[t] = table[tokens[position of t]], with out [T,W], table [V,W] and tokens i32 [P]. */
export interface Embed<T> extends Positioned<T> {
  op: 'embed';
  out: T;
  table: Weight<T>;
  tokens: T;
}

/** out [T,N] = norm(x [T,K]) · weightᵀ + bias [N]. */
export interface Linear<T> {
  op: 'linear';
  out: T;
  x: T;
  weight: Weight<T>;
  bias?: T;
  norm?: Norm<T>;
  /** In parts like those of `weight`. The result is multiplied by silu(norm(x) · gateᵀ). */
  gate?: Weight<T>;
  /** Adds to `out`, rather than replaces it. */
  accumulate?: boolean;
  /** The default, `auto`, is exact, since x is f32. */
  precision?: Precision;
}

/** out = norm(x), all [T,W]. With a residual: residual += x, and out = norm(residual). */
export interface RmsNorm<T> {
  op: 'rmsNorm';
  out: T;
  x: T;
  norm: Norm<T>;
  residual?: T;
}

/** Rotates each head's pairs (i, i + D/2) by its position, after a norm if one is given. */
export interface Rope<T> extends Positioned<T> {
  op: 'rope';
  /** [T,H,D] */
  out: T;
  /** [T,H,D]; with a cache [T,H+2·HKV,D]: the queries, the keys, then the values. */
  x: T;
  /** [P,D], from `rotationTable`. */
  rotations: T;
  norm?: Norm<T>;
  /** Both [HKV,P,D]. The keys, rotated, and the values go to their positions. */
  cache?: { keys: T; values: T; keyNorm?: Norm<T> };
  /** i32 [T]: where in the cache each token goes, if not to its position. */
  cacheRows?: T;
}

/** out = silu(gate) · up, all [T,W]. */
export interface SiluMultiply<T> {
  op: 'siluMultiply';
  out: T;
  gate: T;
  up: T;
}

/** out += x, both [T,W]. */
export interface Add<T> {
  op: 'add';
  out: T;
  x: T;
}

/** out, i32 [1], is the index of the largest value of x [V]; the lowest of a tie. */
export interface Argmax<T> {
  op: 'argmax';
  out: T;
  x: T;
}

/**
 * tokens[length] = choose(logits [V]), by the penalties on tokens[0..length), temperature, top-k,
 * top-p, then min-p. Logits with a NaN or +Infinity are an error; a GPU writes the token -1.
 */
export interface Sample<T> {
  op: 'sample';
  tokens: T;
  logits: T;
  /** i32 [1]; 0 if not given. */
  length?: T;
  /** f32 [1]. Receives the chosen token's log-probability, before any of the transforms. */
  logprob?: T;
  /** Booleans [V]. Only these tokens can be chosen. */
  allowed?: T;
  /** The default, 0, is greedy. */
  temperature?: number;
  topK?: number;
  topP?: number;
  minP?: number;
  repetitionPenalty?: number;
  /** These count the tokens from position `replyStart` on. */
  presencePenalty?: number;
  frequencyPenalty?: number;
  replyStart?: number;
  /** A draw depends on the seed, 0 by default, and the position alone. */
  seed?: number;
}

export type Op<T> =
  Embed<T> | Linear<T> | RmsNorm<T> | Rope<T> | SiluMultiply<T> | Add<T> | Argmax<T> | Sample<T>;
