// Loads a model on the device that was asked for, or falls back to the CPU. For a worker.
import type { Core } from '../core/core.js';
import type { Task } from '../core/rpc.js';
import { FlashmoonError, hasCode, type ErrorCode } from '../error.js';
import { openFiles, pastDamagedCache } from '../files/index.js';
import { PATIENCE } from '../files/retry.js';
import type { ByteRange, Locator, ModelFiles } from '../files/types.js';
import type { DeviceChoice } from '../gpu/adapter.js';
import { openGpu, type OpenGpu } from '../gpu/open.js';
import { download, measure, totalBytes } from './download.js';
import { type LoadEvent, Reporter } from './reports.js';
import type { Agreement, LoadOptions, Model, ModelSize, Progress } from './types.js';

export type { LoadEvent };

export interface InspectRequest {
  locator: Locator;
  weights?: LoadOptions['weights'];
}

export interface LoadRequest extends InspectRequest {
  device: DeviceChoice;
  threads?: number;
}

export type ModelFacts = Pick<Model, 'device' | 'agreement' | 'defaultSampling' | 'maxContext'>;

export interface Loaded {
  facts: ModelFacts;
  /** The core's numbers. */
  ids: { model: number; tokenizer: number; device?: number };
  gpu?: OpenGpu;
}

const GPU_FAULTS: ErrorCode[] = ['no-gpu', 'gpu', 'memory', 'mismatch', 'device-lost'];

/** What `load_model` of web/bindings/model.cpp calls on its way. */
function hostFor(files: ModelFiles, reporter: Reporter): object {
  const report = (progress: Progress): void => reporter.progress(progress);
  let [bytes, weightBytes] = [0, 0];
  return {
    warn: (warning: string) => reporter.warn(warning),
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

export async function inspect(
  core: Core,
  { locator, weights }: InspectRequest,
  task: Task<LoadEvent>,
): Promise<ModelSize> {
  return measure(core, await openFiles(locator, PATIENCE, new Reporter(task)), weights);
}

export async function load(
  core: Core,
  { locator, device: choice, threads, weights }: LoadRequest,
  task: Task<LoadEvent>,
): Promise<Loaded> {
  const reporter = new Reporter(task);
  const files = await openFiles(locator, PATIENCE, reporter);
  const loadOn = async (gpu?: OpenGpu): Promise<Loaded> => {
    const device = gpu?.id;
    const description = core.callSync<string>('describe_device', { device, threads });
    const host = hostFor(files, reporter);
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
    const gpu = await openGpu(core, choice, (warning) => reporter.warn(warning));
    return await loadOn(gpu).catch((error) => {
      gpu.close();
      throw error;
    });
  } catch (error) {
    if (choice === 'gpu' || !hasCode(error, ...GPU_FAULTS)) throw error;
    reporter.warn(`${error.message}; using the CPU`);
    return loadOn();
  }
}
