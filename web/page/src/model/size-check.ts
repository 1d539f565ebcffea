// The look at a model that comes before its download: how large it is, and whether it can chat.
import { FlashmoonError, type ModelSize, inspectModel } from 'flashmoon/model';
import { summarize } from '../problems.js';
import type { Choice } from './choice.js';

const CHECKING = 'Checking its size…';
const CANNOT_CHAT =
  'it has no chat template, so it cannot hold a conversation. Look for its “Instruct” version';

export interface Outcomes {
  onSize?: () => void;
  onError?: (error: unknown) => void;
}

export class SizeCheck {
  /** Of a model that the page can use. */
  size?: ModelSize;
  /** Why there is no size, for people. */
  text = '';
  isRunning = false;
  private current = new AbortController();

  constructor(private readonly onChange: () => void) {}

  async run({ source, weights, token }: Choice, { onSize, onError }: Outcomes): Promise<void> {
    this.forget(CHECKING, true);
    const { signal } = this.current;
    const onWait = (reason?: string): void =>
      this.show(reason ? `Waiting: ${reason}.` : CHECKING, true);
    try {
      const options = { cache: 'read-only', weights, token, signal, onWait } as const;
      const size = await inspectModel(source, options);
      signal.throwIfAborted();
      if (!size.canChat) throw new FlashmoonError('invalid', CANNOT_CHAT);
      this.size = size;
    } catch (error) {
      if (signal.aborted) return;
      this.show(summarize(error), false);
      return onError?.(error);
    }
    this.show('', false);
    onSize?.();
  }

  /** Also ends a check that is under way. */
  forget(text: string, isRunning = false): void {
    this.current.abort();
    this.current = new AbortController();
    this.size = undefined;
    this.show(text, isRunning);
  }

  private show(text: string, isRunning: boolean): void {
    Object.assign(this, { text, isRunning });
    this.onChange();
  }
}
