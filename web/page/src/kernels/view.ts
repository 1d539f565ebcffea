// The second view: the kernels, checked and timed on the visitor's hardware.
import { benchAttention, benchKernels } from '../../../dist/bench/index.js';
import type { BenchOptions } from '../../../dist/bench/types.js';
import { element, find, radios } from '../dom.js';
import { formatCount, formatError, formatNumber, formatTime } from '../format.js';
import { Bench, type Row } from './bench.js';
import { Plot } from './plot.js';

export function startKernelsView(): void {
  const device = radios(find<HTMLFormElement>('#bench-form'), 'device');
  const plot = new Plot(find<SVGSVGElement>('#plot'));
  new Bench(find('#attention-bench'), device, (options) => measureAttention(options, plot));
  new Bench(find('#kernel-bench'), device, measureKernels);
}

async function* measureAttention(options: BenchOptions, plot: Plot): AsyncIterable<Row> {
  plot.clear();
  for await (const row of benchAttention({ ...options, sweep: 'length' })) {
    const { shape, ms, naiveMs, gflops, error } = row;
    const [, heads, , length, , headSize] = shape;
    const mask = row.causal ? ', causal' : '';
    find('#plot-shape').textContent = ` (${formatCount(heads, 'head')} of ${headSize}, f32${mask})`;
    plot.add({ length, flash: ms, naive: naiveMs });
    const cells = [
      naiveMs ? formatTime(naiveMs) : '–',
      formatTime(ms),
      naiveMs ? `${formatNumber(naiveMs / ms)}×` : '–',
      formatNumber(gflops),
      formatError(error),
    ];
    yield { heading: `${length}`, cells, passed: true };
  }
}

async function* measureKernels(options: BenchOptions): AsyncIterable<Row> {
  for await (const row of benchKernels(options)) {
    const { name, error, tolerance, ms, gflops, gigabytesPerSecond } = row;
    const passed = error <= tolerance;
    const cells = [
      passed
        ? element('span', { className: 'badge good' }, 'Pass')
        : element('span', { className: 'badge bad' }, 'Fail'),
      formatError(error),
      formatError(tolerance),
      formatTime(ms),
      gflops ? `${formatNumber(gflops)} GFLOP/s` : `${formatNumber(gigabytesPerSecond)} GB/s`,
    ];
    yield { heading: name, cells, passed };
  }
}
