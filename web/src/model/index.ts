// flashmoon/model: Qwen3, Qwen2 and Llama models, from their Hugging Face files.
import { Client } from '../core/rpc.js';
import type { WorkerScript } from '../core/workers.js';
import { locate } from '../files/index.js';
import type { ModelSource } from '../files/types.js';
import { checkChoice } from '../gpu/adapter.js';
import type { LoadEvent } from './load.js';
import { modelProxy } from './proxies.js';
import type { InspectOptions, LoadOptions, Model, ModelSize } from './types.js';
import type { ModelWorker } from './worker.js';

export { FlashmoonError, type ErrorCode } from '../error.js';
export { deleteCachedModel, listCachedModels } from '../files/index.js';
export type { CachedModel, ModelSource, SourceOptions } from '../files/types.js';
export type * from './types.js';

const SCRIPT: WorkerScript = {
  path: 'model/worker.js',
  inBrowser: () => new Worker(new URL('./worker.js', import.meta.url), { type: 'module' }),
};

/** Loads a model in a worker of its own. */
export async function loadModel(source: ModelSource, options: LoadOptions = {}): Promise<Model> {
  const { device = 'auto', threads, weights, onProgress, onWarning, signal } = options;
  checkChoice(device);
  const request = { locator: await locate(source, options), device, threads, weights };
  const onEvent = (event: LoadEvent): void =>
    'progress' in event ? onProgress?.(event.progress) : onWarning?.(event.warning);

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

/** Reads only config.json and the tensors' headers, and stores nothing. */
export async function inspectModel(
  source: ModelSource,
  options: InspectOptions = {},
): Promise<ModelSize> {
  const locator = await locate(source, options);
  const worker = await Client.start<ModelWorker>(SCRIPT);
  return worker
    .unlessAborted(options.signal, () =>
      worker.request('inspect', { locator, weights: options.weights }),
    )
    .finally(() => worker.close());
}
