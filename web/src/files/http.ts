// One GET request, which never waits for ever.
import { hasNodeApi } from '../core/host.js';
import { messageOf } from '../error.js';
import type { Span } from './ranges.js';
import { Setback } from './retry.js';

export interface Answer {
  status: number;
  headers: Headers;
  /** Whether CORS hides the headers that the server has not exposed. */
  isFiltered: boolean;
  /**
   * What the hub says of the whole file as it redirects, which pages cannot see: a large file's
   * SHA-256, or Git's hash of a small one.
   */
  hash?: string;
  /** The body's next bytes, or undefined at its end. */
  next(): Promise<Uint8Array | undefined>;
  /** Must be called. It drops what has not been read. */
  close(): void;
}

export interface Query {
  span?: Span;
  token?: string;
  stallMs: number;
}

/** A failure of fetch itself, for which browsers give no reason. */
export class FetchFailure extends Setback {}

const MOST_REDIRECTS = 10;

/** Failures that are worth another try are thrown as Setbacks, here and by `next`. */
export async function get(url: string, { span, token, stallMs }: Query): Promise<Answer> {
  const connection = new AbortController();
  const close = (): void => connection.abort();

  async function patiently<Result>(work: Promise<Result>, advice: string): Promise<Result> {
    const timer = setTimeout(close, stallMs);
    try {
      return await work;
    } catch (error) {
      if (connection.signal.aborted) throw new Setback(`nothing came for ${stallMs / 1000} s`);
      throw new FetchFailure(`${messageOf((error as Error).cause ?? error)}. ${advice}`);
    } finally {
      clearTimeout(timer);
    }
  }

  const sent = new Headers();
  if (span) sent.set('range', `bytes=${span.start}-${span.end - 1}`);
  if (token) sent.set('authorization', `Bearer ${token}`);
  const { response, hash } = await patiently(
    follow(new URL(url), sent, connection.signal),
    `Check the address and the network${hasNodeApi ? '' : ', and that the server allows CORS'}`,
  );
  const { status, headers, type, body } = response;
  if (status === 408 || status === 429 || status >= 500) {
    close();
    throw new Setback(`the server answered ${status}. Try again later`, retryAfterMs(headers));
  }
  const reader = body?.getReader();
  return {
    status,
    headers,
    isFiltered: type === 'cors',
    hash,
    next: async () => reader && (await patiently(reader.read(), 'The connection broke')).value,
    close,
  };
}

/** Browsers keep a token to its own origin, but Deno's redirects would pass it to subdomains. */
async function follow(
  url: URL,
  headers: Headers,
  signal: AbortSignal,
): Promise<{ response: Response; hash?: string }> {
  const redirect = hasNodeApi ? 'manual' : 'follow';
  let hash: string | undefined;
  for (let hops = 0; hops <= MOST_REDIRECTS; hops++) {
    // A browser's HTTP cache would keep a second copy, and make requests for one file queue.
    const response = await fetch(url, { headers, signal, redirect, cache: 'no-store' });
    // A CDN's own ETag may look the same, but is another hash.
    hash ??= response.headers.get('x-linked-etag')?.match(/^"?([\da-f]{64}|[\da-f]{40})"?$/)?.[1];
    const location = response.headers.get('location');
    if (response.status < 300 || response.status >= 400 || location === null) {
      return { response, hash };
    }
    await response.body?.cancel();
    const next = new URL(location, url);
    if (!/^https?:$/.test(next.protocol)) throw new Error(`it redirects to ${next.protocol}`);
    if (next.origin !== url.origin) headers.delete('authorization');
    url = next;
  }
  throw new Error(`it redirects more than ${MOST_REDIRECTS} times`);
}

/** Retry-After holds seconds or a date. */
function retryAfterMs(headers: Headers): number {
  const value = headers.get('retry-after') ?? '';
  return (/^\d+$/.test(value) ? 1000 * Number(value) : Date.parse(value) - Date.now()) || 0;
}
