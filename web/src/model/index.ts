// flashmoon/model: Qwen3, Qwen2 and Llama models, from their Hugging Face files.
import { Client } from '../core/rpc.js';
import type { WorkerScript } from '../core/workers.js';
import { cachedNameOf, locate } from '../files/index.js';
import type { ModelSource } from '../files/types.js';
import { checkChoice } from '../gpu/adapter.js';
import { allowOnly } from '../options.js';
import type { LoadEvent } from './load.js';
import { modelProxy } from './proxies.js';
import type { InspectOptions, LoadOptions, Model, ModelSize } from './types.js';
import type { ModelWorker } from './worker.js';

export { FlashmoonError, type ErrorCode, type ErrorReason } from '../error.js';
export { deleteCachedModel, listCachedModels } from '../files/index.js';
export type { CachedModel, ModelSource } from '../files/types.js';
export type { Precision } from '../tensor.js';
export type * from './types.js';

const SCRIPT: WorkerScript = {
  path: 'model/worker.js',
  inBrowser: () => new Worker(new URL('./worker.js', import.meta.url), { type: 'module' }),
};

/** `inspectModel` takes them all too, so that one object serves both calls. */
const OPTIONS = [
  'device',
  'threads',
  'weights',
  'cache',
  'endpoint',
  'token',
  'signal',
  'onProgress',
  'onWarning',
  'onWait',
] satisfies (keyof LoadOptions)[];

function listenerFor({ onProgress, onWarning, onWait }: LoadOptions): (event: LoadEvent) => void {
  return (event) => {
    if ('progress' in event) onProgress?.(event.progress);
    else if ('warning' in event) onWarning?.(event.warning);
    else onWait?.(event.wait);
  };
}

/** Loads a model in a worker of its own. */
export async function loadModel(source: ModelSource, options: LoadOptions = {}): Promise<Model> {
  allowOnly(options, OPTIONS);
  const { device = 'auto', threads, weights, signal } = options;
  checkChoice(device);
  const request = { locator: await locate(source, options), device, threads, weights };
  const onEvent = listenerFor(options);

  const worker = await Client.start<ModelWorker>(SCRIPT, { mayOpenGpu: device !== 'cpu' });
  try {
    const load = (): ReturnType<ModelWorker['load']> =>
      worker.request('load', request, { onEvent });
    return modelProxy(worker, await worker.unlessAborted(signal, load));
  } catch (error) {
    await worker.close();
    throw error;
  }
}

/** Reads only the small files and the tensors' headers, and stores nothing. */
export async function inspectModel(
  source: ModelSource,
  options: InspectOptions = {},
): Promise<ModelSize> {
  allowOnly(options, OPTIONS);
  const locator = await locate(source, options);
  const worker = await Client.start<ModelWorker>(SCRIPT);
  const request = { locator, weights: options.weights };
  const size = await worker
    .unlessAborted(options.signal, () =>
      worker.request('inspect', request, { onEvent: listenerFor(options) }),
    )
    .finally(() => worker.close());
  return 'cache' in locator ? { ...size, source: cachedNameOf(locator) } : size;
}
