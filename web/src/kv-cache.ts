// Writes new keys and values to a cache that attention reads.
import { attentionCore } from './core/attention-core.js';
import { withIndexTensors, type Indices, type Placement } from './placement.js';
import type { GpuTensor, Tensor } from './tensor.js';

interface Scales<Output> {
  /** For a cache of i8. Each receives its blocks' largest magnitudes / 127. */
  kScales?: Output;
  vScales?: Output;
}

/** As in attention, with the new rows in the place of the queries. `kvLengths` counts them too. */
export interface AppendOptions extends Placement<Indices>, Scales<Tensor> {}
export interface GpuAppendOptions extends Placement<GpuTensor>, Scales<GpuTensor> {}

/**
 * Stores k [B,HKV,S,D] and v [B,HKV,S,DV] in the caches, as the last keys of each sequence. If it
 * rejects its input, it has written nothing.
 */
export async function appendKv(
  kCache: Tensor,
  vCache: Tensor,
  k: Tensor,
  v: Tensor,
  options: AppendOptions = {},
): Promise<void> {
  const request = { kCache, vCache, k, v, options: withIndexTensors(options) };
  await (await attentionCore()).call('append_kv', request);
}
