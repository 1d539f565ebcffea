// What a model needs of its files, and fetching that with progress. For a worker.
import type { Core } from '../core/core.js';
import { pastDamagedCache } from '../files/index.js';
import type { ByteRange, ModelFiles } from '../files/types.js';
import type { LoadOptions, ModelSize, Progress } from './types.js';

type Quantization = LoadOptions['weights'];

export interface NeededRanges {
  weights: ByteRange[];
  /** The tokenizer, the template and the like. */
  texts: ByteRange[];
  /** In memory. */
  weightBytes: number;
  canChat: boolean;
}

export function listRanges(
  core: Core,
  files: ModelFiles,
  weights?: Quantization,
): Promise<NeededRanges> {
  return pastDamagedCache(files, () => core.call('list_ranges', { files, weights }));
}

export function totalBytes(ranges: ByteRange[]): number {
  return ranges.reduce((sum, { bytes }) => sum + bytes, 0);
}

export async function measure(
  core: Core,
  files: ModelFiles,
  quantization: Quantization,
  /** Is given the ranges once they are measured. */
  fetch?: (ranges: ByteRange[]) => Promise<void>,
): Promise<ModelSize> {
  const { weights, texts, weightBytes, canChat } = await listRanges(core, files, quantization);
  const ranges = [...weights, ...texts];
  const downloadBytes = await files.missingBytes(ranges);
  await fetch?.(ranges);
  return { downloadBytes, weightBytes, canChat };
}

/** Without a cache nothing arrives here: the bytes come as they are loaded. */
export async function download(
  files: ModelFiles,
  ranges: ByteRange[],
  onProgress: (progress: Progress) => void,
): Promise<void> {
  const missing = await files.missingBytes(ranges);
  let arrived = 0;
  files.onDownload = (bytes) =>
    onProgress({ phase: 'download', bytes: (arrived += bytes), totalBytes: missing });
  await files.prefetch(ranges).finally(() => (files.onDownload = undefined));
}
