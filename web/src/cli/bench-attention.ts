// flashmoon bench attention
import { benchAttention } from '../bench/index.js';
import type { AttentionRow } from '../bench/types.js';
import { command } from './command.js';
import {
  choice,
  deviceFlags,
  option,
  precisionFlag,
  toggle,
  withDefault,
  type ValuesOf,
} from './flags.js';
import { Table, type Column } from './table.js';
import { print, printJson, warn } from './terminal.js';
import { integer, listOf } from './values.js';

const flags = {
  ...deviceFlags,
  dtype: withDefault('f32', choice(['f32', 'f16', 'bf16'], 'Storage type; naive runs only in f32')),
  precision: precisionFlag('fast for f16 and bf16'),
  shape: option('N,...', listOf(integer(1, 2 ** 29)), 'Time flash alone on B,H,HKV,Sq,Skv,D,DV'),
  causal: toggle('Make that shape causal'),
  sweep: choice(['length', 'head', 'tile'], 'Vary sequence length, head size or tile size'),
  flashOnly: toggle('Leave out the naive baseline'),
  json: toggle('Print a JSON list with a row for each shape'),
};

function shapeText({ shape, causal }: AttentionRow): string {
  const [batch, heads, kvHeads, queries, keys, depth, valueDepth] = shape;
  const sizes = `${batch} x ${heads}/${kvHeads} x ${queries}/${keys} x ${depth}/${valueDepth}`;
  return causal ? `${sizes} causal` : sizes;
}

const FLASH_COLUMNS: Column<AttentionRow>[] = [
  { title: 'scenario', width: -16, cell: (row) => row.name },
  { title: 'B x H/HKV x Sq/Skv x D/DV', width: -38, cell: shapeText },
  { title: 'flash ms', width: 10, cell: (row) => row.ms.toFixed(4) },
  { title: 'GFLOP/s', width: 9, cell: (row) => row.gflops.toFixed(1) },
  { title: 'error', width: 8, cell: (row) => row.error.toExponential(1) },
];

const NAIVE_COLUMNS: Column<AttentionRow>[] = [
  { title: 'naive ms', width: 10, cell: (row) => row.naiveMs?.toFixed(3) ?? '' },
  {
    title: 'speed-up',
    width: 8,
    cell: ({ ms, naiveMs }) => (naiveMs === undefined ? '' : `${(naiveMs / ms).toFixed(1)}x`),
  },
];

async function action({ flashOnly, json, ...options }: ValuesOf<typeof flags>): Promise<void> {
  const { dtype, shape, sweep } = options;
  if (shape && shape.length !== 7) throw new Error(`--shape needs 7 sizes, not ${shape.length}`);
  if (shape && sweep) throw new Error('--shape excludes --sweep');
  if (!shape && options.causal) throw new Error('--causal needs --shape');

  const naive = !flashOnly && !shape && sweep !== 'tile' && dtype === 'f32';
  const table = new Table(naive ? [...FLASH_COLUMNS, ...NAIVE_COLUMNS] : FLASH_COLUMNS);
  let device = '';
  const onDevice = (description: string): void => {
    device = description;
    if (json) return;
    print(`${device}, ${dtype}`);
    table.printTitles();
  };
  const rows = [];
  for await (const row of benchAttention({ ...options, naive, onDevice, onWarning: warn })) {
    const { name, ms, error, gflops, shape, causal, naiveMs } = row;
    rows.push({ name, ms, error, gflops, shape, causal, dtype, device, naive_ms: naiveMs });
    if (!json) table.printRow(row);
  }
  if (json) printJson(rows);
}

export const benchAttentionCommand = command({
  summary: 'Time a suite of shapes, naive beside flash',
  flags,
  action,
});
