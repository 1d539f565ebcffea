// A benchmark's card: Run and Stop, the device, and a table that fills as results come.
import { FlashmoonError } from 'flashmoon/model';
import type { BenchOptions } from '../../../dist/bench/types.js';
import { element, find } from '../dom.js';
import { NoticeSlot } from '../notice.js';
import { explain } from '../problems.js';

export interface Row {
  heading: string;
  cells: (Node | string)[];
  /** Whether the result agrees with the reference. */
  passed: boolean;
}

export type Measure = (options: BenchOptions) => AsyncIterable<Row>;

type Device = 'gpu' | 'cpu';

/** The attention benchmark gives no row for a wrong result, but ends with this error. */
const WRONG_RESULT = /differs from the oracle/;

export class Bench {
  /** Benchmarks that ran together would slow each other. */
  private static running?: { bench: Bench; controller: AbortController };

  private readonly button: HTMLElement;
  private readonly notices: NoticeSlot;

  constructor(
    private readonly card: HTMLElement,
    private readonly device: RadioNodeList,
    private readonly measure: Measure,
  ) {
    this.button = find('header button', card);
    this.notices = new NoticeSlot(find('[role=alert]', card), () => this.button.focus());
    this.button.onclick = () => {
      if (Bench.running?.bench === this) Bench.running.controller.abort();
      else void this.run();
    };
  }

  private async run(): Promise<void> {
    const device = this.device.value as Device;
    const controller = new AbortController();
    const { signal } = controller;
    Bench.running?.controller.abort();
    Bench.running = { bench: this, controller };

    let place = `the ${device.toUpperCase()}`;
    const onDevice = (description: string): void =>
      this.showStatus(`Running on ${(place = description)}`, true);
    const rows: Row[] = [];
    this.notices.clear();
    this.showStatus('Starting…', true);
    find('tbody', this.card).replaceChildren();
    try {
      for await (const row of this.measure({ device, signal, onDevice })) {
        rows.push(row);
        this.showRow(row);
      }
      this.conclude(`Finished on ${place}`, rows, device);
    } catch (error) {
      if (signal.aborted) this.conclude(`Stopped on ${place}`, rows, device);
      else this.fail(error, device);
    }
    if (Bench.running?.controller === controller) Bench.running = undefined;
  }

  private showRow({ heading, cells }: Row): void {
    const data = cells.map((cell) => element('td', {}, cell));
    const row = element('tr', {}, element('th', { scope: 'row' }, heading), ...data);
    find('tbody', this.card).append(row);
  }

  private showStatus(text: string, isRunning: boolean): void {
    find('.bench-status', this.card).textContent = text;
    this.card.classList.toggle('running', isRunning);
    this.button.classList.toggle('primary', !isRunning);
    this.button.textContent = isRunning ? 'Stop' : 'Run';
  }

  private conclude(status: string, rows: Row[], device: Device): void {
    const failed = rows.filter(({ passed }) => !passed).map(({ heading }) => heading);
    const total = `${rows.length - failed.length} of ${rows.length} passed`;
    this.showStatus(rows.length > 0 ? `${total} · ${status}` : status, false);
    if (failed.length > 0) this.report(wrongResults(failed.join('\n'), device), device);
  }

  private fail(error: unknown, device: Device): void {
    this.showStatus('', false);
    if (!(error instanceof FlashmoonError) || error.code !== 'invalid') {
      return this.report(error, device);
    }
    // The visitor gave no input to correct, so the ways on are those of any other failure.
    const { message } = error;
    const isWrong = WRONG_RESULT.test(message);
    this.report(isWrong ? wrongResults(message, device) : new Error(message), device);
  }

  private report(error: unknown, device: Device): void {
    const runOn = (chosen: Device) => (): void => {
      this.device.value = chosen;
      void this.run();
    };
    const useCpu = device === 'gpu' ? runOn('cpu') : undefined;
    this.notices.show(explain(error, 'The run failed', { retry: runOn(device), useCpu }));
  }
}

/** On a GPU it is the failure that the chat knows. */
function wrongResults(detail: string, device: Device): Error {
  return device === 'gpu' ? new FlashmoonError('mismatch', detail) : new Error(detail);
}
