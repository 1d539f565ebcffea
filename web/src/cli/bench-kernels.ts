// flashmoon bench kernels
import { benchKernels } from '../bench/index.js';
import type { KernelRow } from '../bench/types.js';
import { command } from './command.js';
import { deviceFlags, option, precisionFlag, toggle, type ValuesOf } from './flags.js';
import { Table } from './table.js';
import { print, printJson, warn } from './terminal.js';
import { anyText } from './values.js';

const flags = {
  ...deviceFlags,
  precision: precisionFlag('exact'),
  only: option('TEXT', anyText, 'Run the kernels whose names contain this'),
  json: toggle('Print a JSON list with a row for each kernel'),
};

function rateText({ gflops, gigabytesPerSecond }: KernelRow): string {
  const unit = gflops === undefined ? 'GB/s' : 'GFLOP/s';
  return `${(gflops ?? gigabytesPerSecond).toFixed(1)} ${unit.padEnd(7)}`;
}

const table = new Table<KernelRow>([
  { title: 'kernel', width: -42, cell: (row) => row.name },
  { title: 'ms', width: 10, cell: (row) => row.ms.toFixed(4) },
  { title: 'rate', width: 17, cell: rateText },
  { title: 'error', width: 8, cell: (row) => row.error.toExponential(1) },
]);

function printHeading(device: string): void {
  print(device);
  table.printTitles();
}

async function action({ json, ...options }: ValuesOf<typeof flags>): Promise<void> {
  const rows = [];
  const onDevice = json ? undefined : printHeading;
  for await (const row of benchKernels({ ...options, onDevice, onWarning: warn })) {
    const { name, ms, error, tolerance, gflops, gigabytesPerSecond } = row;
    if (!(error < tolerance)) throw new Error(`${name} differs from its oracle by ${error}`);
    const rate = gflops === undefined ? { gb_per_second: gigabytesPerSecond } : { gflops };
    rows.push({ name, ms, error, ...rate });
    if (!json) table.printRow(row);
  }
  if (rows.length === 0) throw new Error(`no kernel's name contains '${options.only}'`);
  if (json) printJson(rows);
}

export const benchKernelsCommand = command({
  summary: 'Check and time the transformer kernels',
  flags,
  action,
});
