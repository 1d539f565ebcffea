// What a worker tells its caller while it inspects or loads a model.
import type { Task } from '../core/rpc.js';
import type { Observer } from '../files/types.js';
import type { Progress } from './types.js';

export type LoadEvent = { progress: Progress } | { warning: string } | { wait: string | undefined };

const PROGRESS_INTERVAL_MS = 200;

/** Repeats nothing, and thins out the progress. */
export class Reporter implements Observer {
  private readonly warnings = new Set<string>();
  private waitingFor?: string;
  private last?: { phase: Progress['phase']; at: number };
  private heldBack?: ReturnType<typeof setTimeout>;

  constructor(private readonly task: Task<LoadEvent>) {}

  warn(warning: string): void {
    if (!this.warnings.has(warning)) this.task.emit({ warning });
    this.warnings.add(warning);
  }

  wait(reason: string | undefined): void {
    if (reason !== this.waitingFor) this.task.emit({ wait: reason });
    this.waitingFor = reason;
  }

  /** A phase's start and end go at once. Others go when due, unless a later one has come by then. */
  progress(progress: Progress): void {
    const { phase, bytes, totalBytes } = progress;
    const send = (): void => {
      this.last = { phase, at: performance.now() };
      this.task.emit({ progress });
    };
    const dueAt = this.last?.phase === phase ? this.last.at + PROGRESS_INTERVAL_MS : 0;
    const delayMs = dueAt - performance.now();
    clearTimeout(this.heldBack);
    if (delayMs <= 0 || bytes === totalBytes) send();
    else this.heldBack = setTimeout(send, delayMs);
  }
}
