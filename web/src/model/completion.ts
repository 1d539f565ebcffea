// Takes a request in OpenAI's shape to a model's worker, and brings back its response or chunks.
import { Channel } from '../core/channel.js';
import type { Client } from '../core/rpc.js';
import { FlashmoonError, messageOf } from '../error.js';
import { allowOnly } from '../options.js';
import type { CompletionOptions } from './types.js';
import type { ModelWorker } from './worker.js';

const OPTIONS = [
  'kv',
  'context',
  'precision',
  'speculate',
  'signal',
] satisfies (keyof CompletionOptions)[];

/** Half of a surrogate pair becomes U+FFFD, as it does in a chat. */
function jsonOf(request: unknown): string {
  try {
    return JSON.stringify(request ?? null, (_key, value: unknown) =>
      typeof value === 'string' ? value.toWellFormed() : value,
    );
  } catch (error) {
    throw new FlashmoonError('invalid', `the request is not JSON: ${messageOf(error)}`);
  }
}

/** Rejects as soon as the signal comes. The worker hears of it within a step. */
async function cancelledBy<Result>(
  signal: AbortSignal | undefined,
  cancel: AbortController,
  work: Promise<Result>,
): Promise<Result> {
  const abort = (): void => cancel.abort();
  const cancelled = new Promise((resolve) => cancel.signal.addEventListener('abort', resolve));
  signal?.addEventListener('abort', abort);
  await Promise.race([work, cancelled]).finally(() => signal?.removeEventListener('abort', abort));
  signal?.throwIfAborted();
  return work;
}

export function completer(
  worker: Client<ModelWorker>,
  target: { modelName: string; isChat: boolean },
): (request: { stream?: boolean | null }, options?: CompletionOptions) => Promise<unknown> {
  return async (request, given = {}) => {
    allowOnly(given, OPTIONS);
    const { signal, ...options } = given;
    signal?.throwIfAborted();

    const cancel = new AbortController();
    const events = new Channel<string[]>();
    const answer = worker.request(
      'complete',
      { ...target, body: jsonOf(request), options },
      { onEvent: events.push, cancel: cancel.signal },
    );
    const response = cancelledBy(signal, cancel, answer);
    if (!request?.stream) return JSON.parse((await response)!) as unknown;

    const lists = events.until(response);
    await lists.next(); // It is accepted, or this throws.
    return (async function* (): AsyncGenerator<unknown, void> {
      try {
        for await (const chunks of lists) {
          for (const chunk of chunks) {
            signal?.throwIfAborted();
            yield JSON.parse(chunk);
          }
        }
      } finally {
        cancel.abort();
        await response.catch(() => {});
      }
    })();
  };
}
