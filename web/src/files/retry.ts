import { FlashmoonError } from '../error.js';
import { shownUrl } from './names.js';
import type { Observer } from './types.js';

export interface Patience {
  /** How long a server may be silent. After a tenth of this, the observer is told. */
  stallMs: number;
  /** The pause doubles with each retry. */
  firstPauseMs: number;
  /** The most retries in a row that bring nothing new. */
  retries: number;
}

export const PATIENCE: Patience = { stallMs: 30_000, firstPauseMs: 250, retries: 5 };

/** The hub counts requests in windows of five minutes. */
const LONGEST_PAUSE_MS = 310_000;
/** In place of a longer one, after which the server is asked again. */
const SHORTENED_PAUSE_MS = 30_000;
/** Five pauses that start at this many of `firstPauseMs` outlast one window. */
const BLIND_PAUSE_FACTOR = 40;

/** A failure that may pass. */
export class Setback extends Error {
  constructor(
    message: string,
    /** `hidden` if the server has a time in mind, but CORS keeps it from the page. */
    readonly retryAfterMs: number | 'hidden' = 0,
  ) {
    super(message);
  }
}

/** The server has had too many requests. */
export class RateLimit extends Setback {}

export class Backoff {
  private failures = 0;

  constructor(
    private readonly url: string,
    private readonly patience: Patience,
    private readonly observer: Observer,
  ) {}

  noteProgress(): void {
    this.failures = 0;
  }

  /** Throws unless another try is due. */
  async pauseAfter(error: unknown): Promise<void> {
    if (!(error instanceof Setback)) throw error;
    if (this.failures === this.patience.retries) {
      const tries = this.failures > 0 ? ` in ${this.failures + 1} tries` : '';
      const message = `cannot download ${shownUrl(this.url)}${tries}: ${error.message}`;
      throw new FlashmoonError('download', message);
    }
    const pauseMs = this.nextPauseMs(error);
    const reason = `${error.message}. Trying again in ${Math.ceil(pauseMs / 1000)} s`;
    if (error instanceof RateLimit) this.observer.warn(reason);
    this.observer.wait(reason);
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
  }

  private nextPauseMs({ retryAfterMs }: Setback): number {
    const ownMs = this.patience.firstPauseMs * 2 ** this.failures++;
    const wantedMs =
      retryAfterMs === 'hidden' ? BLIND_PAUSE_FACTOR * ownMs : Math.max(ownMs, retryAfterMs);
    return wantedMs <= LONGEST_PAUSE_MS ? wantedMs : SHORTENED_PAUSE_MS;
  }
}
