// One GET request, which never waits for ever.
import { hasNodeApi } from '../core/host.js';
import { messageOf } from '../error.js';
import { proxyVariableInNode } from './environment.js';
import type { Span } from './ranges.js';
import { Setback } from './retry.js';
import type { Observer } from './types.js';

export interface Answer {
  status: number;
  headers: Headers;
  /** Whether CORS hides the headers that the server has not exposed. */
  isFiltered: boolean;
  /** Whether a redirect led to another origin, as the hub's do to its CDN. */
  isFromElsewhere: boolean;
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
  observer: Observer;
}

/** A failure of fetch itself, for which browsers give no reason. */
export class FetchFailure extends Setback {}

const MOST_REDIRECTS = 10;

/** Failures that are worth another try are thrown as Setbacks, here and by `next`. */
export async function get(url: string, query: Query): Promise<Answer> {
  const { span, token, stallMs, observer } = query;
  const connection = new AbortController();
  const close = (): void => connection.abort();

  async function patiently<Result>(work: Promise<Result>, advice: string): Promise<Result> {
    const timers = [
      setTimeout(() => observer.wait('the server is silent'), stallMs / 10),
      setTimeout(close, stallMs),
    ];
    try {
      const result = await work;
      observer.wait(undefined);
      return result;
    } catch (error) {
      if (connection.signal.aborted) {
        throw new Setback(`nothing came for ${stallMs / 1000} s. ${advice}`);
      }
      throw new FetchFailure(`${messageOf((error as Error).cause ?? error)}. ${advice}`);
    } finally {
      timers.forEach(clearTimeout);
    }
  }

  const sent = new Headers();
  if (span) sent.set('range', `bytes=${span.start}-${span.end - 1}`);
  if (token) sent.set('authorization', `Bearer ${token}`);
  const { response, hash } = await patiently(
    follow(new URL(url), sent, connection.signal),
    adviceOnConnecting(),
  );
  const { status, headers, type, body } = response;
  const reader = body?.getReader();
  return {
    status,
    headers,
    isFiltered: type === 'cors',
    isFromElsewhere: new URL(response.url || url).origin !== new URL(url).origin,
    hash,
    next: async () => reader && (await patiently(reader.read(), 'The connection broke')).value,
    close,
  };
}

function adviceOnConnecting(): string {
  const check = 'Check the address and the network';
  if (!hasNodeApi) return `${check}, and that the server allows CORS`;
  const proxy = proxyVariableInNode();
  if (!proxy) return check;
  return `${check}. Node uses ${proxy} only with NODE_USE_ENV_PROXY=1, which needs Node 22.21 or 24`;
}

/** Browsers keep a token to its own origin, but Deno's redirects would pass it to subdomains. */
async function follow(
  url: URL,
  headers: Headers,
  signal: AbortSignal,
): Promise<{ response: Response; hash?: string }> {
  const settings: RequestInit = {
    redirect: hasNodeApi ? 'manual' : 'follow',
    // A browser's HTTP cache would keep a second copy, and make requests for one file queue.
    cache: 'no-store',
    // The hub blocks some sites by it, and a worker does not inherit its page's policy.
    referrerPolicy: 'no-referrer',
  };
  let hash: string | undefined;
  for (let hops = 0; hops <= MOST_REDIRECTS; hops++) {
    const response = await fetch(url, { ...settings, headers, signal });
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
