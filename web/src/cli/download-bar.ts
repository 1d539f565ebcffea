import process from 'node:process';
import type { Progress } from '../model/types.js';
import { note } from './terminal.js';

const BAR_WIDTH = 24;
const REDRAW_MILLISECONDS = 100;

export function megabytes(bytes: number): string {
  return (bytes / 1e6).toFixed(1);
}

/** Says how large a download is, and on a terminal draws its progress. */
export class DownloadBar {
  #announced = false;
  /** When the bar was last drawn, while its line is open. */
  #drawnAt: number | undefined;

  constructor(private readonly model: string) {}

  update({ phase, bytes, totalBytes }: Progress): void {
    if (phase !== 'download' || totalBytes === 0) return this.end();
    if (!this.#announced) note(`Downloading ${this.model} (${megabytes(totalBytes)} MB)`);
    this.#announced = true;

    const due = performance.now() - (this.#drawnAt ?? -Infinity) > REDRAW_MILLISECONDS;
    if (!process.stderr.isTTY || (!due && bytes < totalBytes)) return;
    this.#drawnAt = performance.now();
    const bar = '#'.repeat((BAR_WIDTH * bytes) / totalBytes).padEnd(BAR_WIDTH);
    process.stderr.write(
      `\r[${bar}] ${megabytes(bytes).padStart(7)} / ${megabytes(totalBytes)} MB`,
    );
  }

  /** Ends the bar's line, so that other text may follow. */
  end(): void {
    if (this.#drawnAt !== undefined) process.stderr.write('\n');
    this.#drawnAt = undefined;
  }
}
