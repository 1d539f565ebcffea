// flashmoon bench model
import { benchModel } from '../bench/index.js';
import type { ModelReport } from '../bench/types.js';
import { command } from './command.js';
import { DownloadBar } from './download-bar.js';
import { modelFlags, option, precisionFlag, toggle, withDefault, type ValuesOf } from './flags.js';
import { Table } from './table.js';
import { print, printJson, warn } from './terminal.js';
import { integer, listOf } from './values.js';

const count = integer(1, 2 ** 24);

const flags = {
  ...modelFlags,
  precision: precisionFlag('fast'),
  randomWeights: toggle('Read only config.json, and use random bf16 weights of its shape'),
  prefill: withDefault(512, option('N', count, 'Tokens in the prompt')),
  decode: withDefault(128, option('N', count, 'Tokens to generate')),
  depths: option(
    'N,...',
    listOf(integer(0, 2 ** 24)),
    'Tokens already in the cache, such as 0,8192',
  ),
  repeats: withDefault(3, option('N', count, 'Timed runs, of which the median counts')),
  json: toggle('Print a JSON object'),
};

const table = new Table<ModelReport['depths'][number]>([
  { title: 'depth', width: 8, cell: (row) => String(row.depth) },
  { title: 'prefill tokens/s', width: 18, cell: (row) => row.prefillPerSecond.toFixed(1) },
  { title: 'decode tokens/s', width: 17, cell: (row) => row.decodePerSecond.toFixed(1) },
]);

function megabytes(bytes: number): string {
  return `${(bytes / 1e6).toFixed(0)} MB`;
}

function printAsJson(device: string, report: ModelReport): void {
  printJson({
    device,
    load_seconds: report.loadSeconds,
    gate_seconds: report.gateSeconds,
    weight_bytes: report.weightBytes,
    gpu_bytes: report.gpuBytes,
    heap_bytes: report.heapBytes,
    depths: report.depths.map((row) => ({
      depth: row.depth,
      prefill_tokens_per_second: row.prefillPerSecond,
      decode_tokens_per_second: row.decodePerSecond,
    })),
  });
}

function printAsTable(device: string, report: ModelReport): void {
  print(device);
  print(
    `Loaded in ${report.loadSeconds.toFixed(2)} s, MATCH in ${report.gateSeconds.toFixed(2)} s`,
  );
  print(
    `Weights ${megabytes(report.weightBytes)}; GPU buffers ${megabytes(report.gpuBytes)}, ` +
      `wasm heap ${megabytes(report.heapBytes)}`,
  );
  table.printTitles();
  for (const row of report.depths) table.printRow(row);
}

async function action({ model, json, ...options }: ValuesOf<typeof flags>): Promise<void> {
  let device = '';
  const bar = new DownloadBar(model);
  const report = await benchModel(model, {
    ...options,
    onDevice: (name) => (device = name),
    onWarning: warn,
    onProgress: (progress) => bar.update(progress),
  }).finally(() => bar.end());
  (json ? printAsJson : printAsTable)(device, report);
}

export const benchModelCommand = command({
  summary: "Time a model's loading, prefill and decoding",
  flags,
  action,
});
