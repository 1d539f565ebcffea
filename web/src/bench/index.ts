// The native checks and benchmarks, each run in a worker.
import { Channel } from '../core/channel.js';
import { Client } from '../core/rpc.js';
import type { WorkerScript } from '../core/workers.js';
import { locate } from '../files/index.js';
import type { ModelSource } from '../files/types.js';
import type {
  AttentionBenchOptions,
  AttentionRow,
  BenchOptions,
  KernelBenchOptions,
  KernelRow,
  ModelBenchOptions,
  ModelReport,
} from './types.js';
import type { BenchEvent, BenchWorker } from './worker.js';

const SCRIPT: WorkerScript = {
  path: 'bench/worker.js',
  inBrowser: () => new Worker(new URL('./worker.js', import.meta.url), { type: 'module' }),
};

async function* rowsOf<Row>(
  name: string,
  { onDevice, onWarning, signal, ...options }: BenchOptions,
): AsyncGenerator<Row, void> {
  const worker = await Client.start<BenchWorker>(SCRIPT, { mayOpenGpu: options.device !== 'cpu' });
  const events = new Channel<BenchEvent>();
  const run = (): Promise<unknown> =>
    worker.request('run', { name, options }, { onEvent: events.push });
  try {
    for await (const event of events.until(worker.unlessAborted(signal, run))) {
      if ('device' in event) onDevice?.(event.device);
      if ('warning' in event) onWarning?.(event.warning);
      if ('row' in event) yield event.row as Row;
    }
  } finally {
    await worker.close();
  }
}

export function benchAttention(options: AttentionBenchOptions = {}): AsyncIterable<AttentionRow> {
  return rowsOf('bench_attention', options);
}

export function benchKernels(options: KernelBenchOptions = {}): AsyncIterable<KernelRow> {
  return rowsOf('bench_kernels', options);
}

export async function benchModel(
  source: ModelSource,
  { onDevice, onWarning, onProgress, signal, ...options }: ModelBenchOptions = {},
): Promise<ModelReport> {
  const request = { name: 'bench_model', options, locator: await locate(source) };
  const onEvent = (event: BenchEvent): void => {
    if ('device' in event) onDevice?.(event.device);
    if ('warning' in event) onWarning?.(event.warning);
    if ('progress' in event) onProgress?.(event.progress);
  };
  const worker = await Client.start<BenchWorker>(SCRIPT, { mayOpenGpu: options.device !== 'cpu' });
  const run = (): Promise<unknown> => worker.request('run', request, { onEvent });
  return worker.unlessAborted(signal, run).finally(() => worker.close()) as Promise<ModelReport>;
}
