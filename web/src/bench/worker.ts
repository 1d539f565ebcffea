// The worker that runs one benchmark.
import { modelCore } from '../core/model-core.js';
import { serve, type Task } from '../core/rpc.js';
import { FlashmoonError } from '../error.js';
import { openFiles } from '../files/index.js';
import type { Locator } from '../files/types.js';
import type { DeviceChoice } from '../gpu/adapter.js';
import { openGpu, type OpenGpu } from '../gpu/open.js';
import type { Warn } from '../gpu/types.js';
import { download, listRanges } from '../model/download.js';
import type { Progress } from '../model/types.js';

export interface BenchRequest {
  /** An export of web/bindings/bench.cpp. */
  name: string;
  options: { device?: DeviceChoice; threads?: number; randomWeights?: boolean };
  locator?: Locator;
}

export type BenchEvent =
  { device: string } | { warning: string } | { progress: Progress } | { row: unknown };

async function open(choice: DeviceChoice, onWarning: Warn): Promise<OpenGpu | undefined> {
  if (choice === 'cpu') return undefined;
  return openGpu(await modelCore(), choice, onWarning).catch((error) => {
    if (choice === 'auto' && error instanceof FlashmoonError) return undefined;
    throw error;
  });
}

async function run(
  { name, options, locator }: BenchRequest,
  task: Task<BenchEvent>,
): Promise<unknown> {
  const core = await modelCore();
  const gpu = await open(options.device ?? 'auto', (warning) => task.emit({ warning }));
  const request = { ...options, device: gpu?.id };
  task.emit({ device: core.callSync('describe_device', request) });

  const files = locator && (await openFiles(locator));
  if (files && !options.randomWeights) {
    const { weights } = await listRanges(core, files);
    await download(files, weights, (progress) => task.emit({ progress }));
  }
  const host = { row: (row: unknown) => task.emit({ row }) };
  return core.call(name, { ...request, files, host }).finally(() => gpu?.close());
}

export type BenchWorker = { run: typeof run };

serve({ run });
