import { Channel } from '../core/channel.js';
import type { Listener } from '../core/rpc.js';
import type { Piece, TextStream } from './types.js';

/** Starts `write` at once. The signal cancels it, and so does leaving a loop over the stream. */
export function textStream<Result>(
  signal: AbortSignal | undefined,
  write: (listener: Required<Listener<Piece>>) => Promise<Result>,
): TextStream<Result> {
  const cancel = new AbortController();
  const stop = (): void => cancel.abort();
  if (signal?.aborted) stop();
  signal?.addEventListener('abort', stop);

  const pieces = new Channel<Piece>();
  const result = write({ onEvent: pieces.push, cancel: cancel.signal });
  // A caller may loop and never look at `result`, so its rejection counts as handled.
  const ended = result.catch(() => {}).then(() => signal?.removeEventListener('abort', stop));
  return {
    result,
    async *[Symbol.asyncIterator]() {
      try {
        yield* pieces.until(result);
      } finally {
        stop();
        await ended;
      }
    },
  };
}
