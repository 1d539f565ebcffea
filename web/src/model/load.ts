// Loads a model on the device that was asked for, or falls back to the CPU. For a worker.
import type { Core } from '../core/core.js';
import type { Task } from '../core/rpc.js';
import { FlashmoonError, hasCode, type ErrorCode } from '../error.js';
import { openFiles, pastDamagedCache } from '../files/index.js';
import type { ByteRange, Locator, ModelFiles } from '../files/types.js';
import type { DeviceChoice } from '../gpu/adapter.js';
import { openGpu, type OpenGpu } from '../gpu/open.js';
import { download, totalBytes } from './download.js';
import type { Agreement, LoadOptions, Model, Progress } from './types.js';

export interface LoadRequest {
  locator: Locator;
  device: DeviceChoice;
  threads?: number;
  weights?: LoadOptions['weights'];
}

export type LoadEvent = { progress: Progress } | { warning: string };

export type ModelFacts = Pick<Model, 'device' | 'agreement' | 'defaultSampling' | 'maxContext'>;

export interface Loaded {
  facts: ModelFacts;
  /** The core's numbers. */
  ids: { model: number; tokenizer: number; device?: number };
  gpu?: OpenGpu;
}

const GPU_FAULTS: ErrorCode[] = ['no-gpu', 'gpu', 'memory', 'mismatch', 'device-lost'];

/** What `load_model` of web/bindings/model.cpp calls on its way. */
function hostFor(files: ModelFiles, task: Task<LoadEvent>, warned: Set<string>): object {
  const report = (progress: Progress): void => task.emit({ progress });
  let [bytes, weightBytes] = [0, 0];
  return {
    warn(warning: string) {
      if (!warned.has(warning)) task.emit({ warning });
      warned.add(warning);
    },
    download(ranges: ByteRange[]) {
      weightBytes = totalBytes(ranges);
      return download(files, ranges, report);
    },
    loaded: (more: number) =>
      report({ phase: 'load', bytes: (bytes += more), totalBytes: weightBytes }),
    checking: () => report({ phase: 'check', bytes: 0, totalBytes: 0 }),
    mismatchError({ error, tolerance, op }: Agreement) {
      const cause = `${error.toExponential(1)} at ${op}, where ${tolerance} is allowed`;
      return new FlashmoonError('mismatch', `MISMATCH: the GPU differs from the CPU by ${cause}`);
    },
  };
}

export async function load(
  core: Core,
  { locator, device: choice, threads, weights }: LoadRequest,
  task: Task<LoadEvent>,
): Promise<Loaded> {
  const files = await openFiles(locator);
  const warned = new Set<string>();
  const loadOn = async (gpu?: OpenGpu): Promise<Loaded> => {
    const device = gpu?.id;
    const description = core.callSync<string>('describe_device', { device, threads });
    const host = hostFor(files, task, warned);
    const { model, tokenizer, ...facts } = await pastDamagedCache(files, () =>
      core.call<Loaded['ids'] & ModelFacts>('load_model', {
        files,
        device,
        threads,
        weights,
        host,
      }),
    );
    const kind = device === undefined ? 'cpu' : 'gpu';
    return {
      facts: { ...facts, device: { kind, description } },
      ids: { model, tokenizer, device },
      gpu,
    };
  };

  if (choice === 'cpu') return loadOn();
  try {
    const gpu = await openGpu(core, choice);
    return await loadOn(gpu).catch((error) => {
      gpu.close();
      throw error;
    });
  } catch (error) {
    if (choice === 'gpu' || !hasCode(error, ...GPU_FAULTS)) throw error;
    task.emit({ warning: `${error.message}; using the CPU` });
    return loadOn();
  }
}
