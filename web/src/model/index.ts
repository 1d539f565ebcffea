// flashmoon/model: language models, from their safetensors or GGUF files.
import { Client } from '../core/rpc.js';
import { cachedNameOf, locate } from '../files/index.js';
import { shownUrl } from '../files/names.js';
import type { ModelSource } from '../files/types.js';
import { checkChoice } from '../gpu/adapter.js';
import { allowOnly } from '../options.js';
import { SCRIPT, listenerFor, survey } from './client.js';
import { modelProxy } from './proxies.js';
import type { InspectOptions, LoadOptions, Model, ModelSize } from './types.js';
import type { ModelWorker } from './worker.js';

export { FlashmoonError, type ErrorCode, type ErrorReason } from '../error.js';
export { deleteCachedModel, listCachedModels } from '../files/index.js';
export type { CachedModel, ModelSource } from '../files/types.js';
export type { Precision } from '../tensor.js';
export type * from './completion-types.js';
export type * from './types.js';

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

/** For the `model` of a completion. */
function nameOf(source: ModelSource): string {
  return typeof source === 'string' || source instanceof URL ? shownUrl(String(source)) : 'files';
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
    return modelProxy(worker, nameOf(source), await worker.unlessAborted(signal, load));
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
  const size = await survey('inspect', locator, options);
  return 'cache' in locator ? { ...size, source: cachedNameOf(locator) } : size;
}
