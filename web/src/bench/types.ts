// The checks and benchmarks of the command and the page. They are not part of the package's API.
import type { LoadOptions, Progress } from '../model/types.js';
import type { Precision } from '../tensor.js';

export interface BenchOptions {
  device?: 'auto' | 'cpu' | 'gpu';
  threads?: number;
  precision?: Precision;
  /** Is told the device's description before the first row. */
  onDevice?: (description: string) => void;
  onWarning?: (warning: string) => void;
  /** Ends the rows with the signal's reason. */
  signal?: AbortSignal;
}

export interface AttentionBenchOptions extends BenchOptions {
  dtype?: 'f32' | 'f16' | 'bf16';
  /** Whether to time naive attention too. The default is true; it needs f32. */
  naive?: boolean;
  /** In place of the suite: lengths from 128 to 4096, head sizes, or tile sizes. */
  sweep?: 'length' | 'head' | 'tile';
  /** In place of the suite: B, H, HKV, Sq, Skv, D, DV. */
  shape?: number[];
  /** For `shape`. */
  causal?: boolean;
}

export interface AttentionRow {
  name: string;
  shape: number[];
  causal: boolean;
  ms: number;
  naiveMs?: number;
  gflops: number;
  /** Against the f64 oracle, on sampled rows. One too large is thrown instead. */
  error: number;
}

export interface KernelBenchOptions extends BenchOptions {
  /** Only the kernels with this in their name. */
  only?: string;
}

export interface KernelRow {
  name: string;
  /** Against the f64 oracle. */
  error: number;
  tolerance: number;
  ms: number;
  gigabytesPerSecond: number;
  /** Only where arithmetic is what bounds the kernel. */
  gflops?: number;
}

export interface ModelBenchOptions extends BenchOptions, Pick<LoadOptions, 'weights'> {
  /** Reads only config.json, and gives every tensor random bf16 values. */
  randomWeights?: boolean;
  prefill?: number;
  decode?: number;
  /** The tokens already in the cache when each measurement starts. */
  depths?: number[];
  repeats?: number;
  onProgress?: (progress: Progress) => void;
}

export interface ModelReport {
  loadSeconds: number;
  gateSeconds: number;
  weightBytes: number;
  gpuBytes: number;
  heapBytes: number;
  depths: { depth: number; prefillPerSecond: number; decodePerSecond: number }[];
}
