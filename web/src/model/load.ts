// Loads a model on the device that was asked for, or falls back to the CPU. For a worker.
import type { Core } from '../core/core.js';
import type { Task } from '../core/rpc.js';
import { openFiles, pastDamagedCache } from '../files/index.js';
import { PATIENCE } from '../files/retry.js';
import type { ByteRange, Locator, ModelFiles } from '../files/types.js';
import type { DeviceChoice } from '../gpu/adapter.js';
import { openGpu, type OpenGpu } from '../gpu/open.js';
import { download, measure, totalBytes } from './download.js';
import { type LoadEvent, Reporter } from './reports.js';
import type { LoadOptions, Model, ModelSize, Progress } from './types.js';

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
  };
}

export async function inspect(
  core: Core,
  { locator, weights }: InspectRequest,
  task: Task<LoadEvent>,
): Promise<ModelSize> {
  return measure(core, await openFiles(locator, PATIENCE, new Reporter(task)), weights);
}

export async function pull(
  core: Core,
  { locator, weights }: InspectRequest,
  task: Task<LoadEvent>,
): Promise<ModelSize> {
  const reporter = new Reporter(task);
  const files = await openFiles(locator, PATIENCE, reporter);
  const report = (progress: Progress): void => reporter.progress(progress);
  return measure(core, files, weights, (ranges) => download(files, ranges, report));
}

export async function load(
  core: Core,
  { locator, device: choice, threads, weights }: LoadRequest,
  task: Task<LoadEvent>,
): Promise<Loaded> {
  const reporter = new Reporter(task);
  const files = await openFiles(locator, PATIENCE, reporter);
  let gpu = undefined as OpenGpu | undefined;
  const openDevice = async (): Promise<number | undefined> => {
    if (choice !== 'cpu') gpu ??= await openGpu(core, choice, (line) => reporter.warn(line));
    return gpu?.id;
  };
  const host = { ...hostFor(files, reporter), openDevice };
  const request = { files, threads, weights, host, mayFallBack: choice === 'auto' };
  const { model, tokenizer, ...facts } = await pastDamagedCache(files, () =>
    core.call<Omit<Loaded['ids'], 'device'> & ModelFacts>('load_model', request),
  ).catch((error) => {
    gpu?.close();
    throw error;
  });
  if (facts.device.kind === 'gpu')
    return { facts, ids: { model, tokenizer, device: gpu?.id }, gpu };
  gpu?.close();
  return { facts, ids: { model, tokenizer } };
}
