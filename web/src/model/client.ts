// The caller's side of a model's worker.
import { Client } from '../core/rpc.js';
import type { WorkerScript } from '../core/workers.js';
import type { Locator } from '../files/types.js';
import type { LoadEvent } from './load.js';
import type { LoadOptions, ModelSize } from './types.js';
import type { ModelWorker } from './worker.js';

export const SCRIPT: WorkerScript = {
  path: 'model/worker.js',
  inBrowser: () => new Worker(new URL('./worker.js', import.meta.url), { type: 'module' }),
};

export function listenerFor({
  onProgress,
  onWarning,
  onWait,
}: LoadOptions): (event: LoadEvent) => void {
  return (event) => {
    if ('progress' in event) onProgress?.(event.progress);
    else if ('warning' in event) onWarning?.(event.warning);
    else onWait?.(event.wait);
  };
}

/** Measures a model without loading it, in a worker that ends with that. `pull` also downloads it. */
export async function survey(
  method: 'inspect' | 'pull',
  locator: Locator,
  options: LoadOptions,
): Promise<ModelSize> {
  const worker = await Client.start<ModelWorker>(SCRIPT);
  const request = { locator, weights: options.weights };
  return worker
    .unlessAborted(options.signal, () =>
      worker.request(method, request, { onEvent: listenerFor(options) }),
    )
    .finally(() => worker.close());
}
