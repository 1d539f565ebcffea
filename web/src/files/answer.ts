// What a server's answer says of its body.
import type { Answer } from './http.js';
import type { Span } from './ranges.js';

export function isCompressed({ headers }: Answer): boolean {
  return (headers.get('content-encoding') ?? 'identity') !== 'identity';
}

/** The body's length, if it is sure. Under CORS, Content-Length may be of a hidden gzip. */
export function bodyLength(answer: Answer): number | undefined {
  const length = answer.headers.get('content-length');
  return length === null || answer.isFiltered || isCompressed(answer) ? undefined : Number(length);
}

export function contentRange({ headers }: Answer): (Span & { size?: number }) | undefined {
  const match = /^bytes (\d{1,15})-(\d{1,15})\/(\d{1,15}|\*)$/.exec(
    headers.get('content-range') ?? '',
  );
  if (!match) return undefined;
  const [start, last, size] = match.slice(1).map(Number);
  return { start, end: last + 1, size: match[3] === '*' ? undefined : size };
}

/** Changes when the file does, but not with its compression. CORS always shows Last-Modified. */
export function contentTag({ headers }: Answer): string {
  const etag = headers.get('etag')?.replace(/^W\/|-(gzip|br|zstd)(?="$)/g, '');
  return etag ?? headers.get('last-modified') ?? '';
}

/** Retry-After holds seconds or a date. The hub's RateLimit has `r` requests left for `t` seconds. */
export function retryAfterMs({ headers }: Answer): number | undefined {
  const value = headers.get('retry-after') ?? '';
  const askedMs = /^\d+$/.test(value) ? 1000 * Number(value) : Date.parse(value) - Date.now();
  const resetsMs = (headers.get('ratelimit') ?? '')
    .split(',')
    .filter((limit) => /;\s*r=0\b/.test(limit))
    .map((limit) => 1000 * Number(/;\s*t=(\d+)/.exec(limit)?.[1]));
  const known = [askedMs, ...resetsMs].filter((ms) => !Number.isNaN(ms));
  return known.length > 0 ? Math.max(...known) : undefined;
}

/** `start` is the body's first bytes. Some servers call every file that they do not know HTML. */
export function isWebPage({ headers }: Answer, start: Uint8Array): boolean {
  if (!/^text\/html/i.test(headers.get('content-type') ?? '')) return false;
  return /^\s*<[!a-z]/i.test(new TextDecoder().decode(start.subarray(0, 1024)));
}
