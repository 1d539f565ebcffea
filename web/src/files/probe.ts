// Finds out whether a server has a file, how large it is, and whether parts of it can be had.
import { FlashmoonError } from '../error.js';
import { bodyLength, contentRange, contentTag, isCompressed, isWebPage } from './answer.js';
import { digest } from './digest.js';
import { type Answer, FetchFailure } from './http.js';
import { shownUrl } from './names.js';
import { concatenate } from './ranges.js';
import type { Server } from './server.js';

/** One version of a file on a server. The cache's manifest stores these. */
export interface FileVersion {
  name: string;
  url: string;
  size: number;
  /** Absent if the URL names a commit, and so cannot change. */
  tag?: string;
  /** A digest of the above and of the first bytes, since some servers give no tag. */
  version: string;
  hasRanges: boolean;
  /** As in Answer. */
  hash?: string;
}

export interface RemoteFile extends FileVersion {
  /** The first bytes, which came with the probe or have been read since. */
  head?: Uint8Array;
}

/** Enough for most configurations and safetensors headers, which then need no other request. */
const HEAD_BYTES = 64 * 1024;
/** More than any JSON file or safetensors header that the runner takes. */
const MOST_MEASURED_BYTES = 128 * 2 ** 20;

export async function probe(server: Server, name: string): Promise<RemoteFile | undefined> {
  const backoff = server.backoffFor(server.urlOf(name));
  for (;;) {
    try {
      return await probeOnce(server, name);
    } catch (error) {
      await backoff.pauseAfter(error);
    }
  }
}

async function probeOnce(server: Server, name: string): Promise<RemoteFile | undefined> {
  const url = server.urlOf(name);
  let { answer, found } = await startFile(server, url);
  try {
    let tag = contentTag(answer);
    const hasRanges = found !== undefined;
    // 416 is how servers say that a file is empty.
    if (found?.size === undefined && (answer.status === 206 || answer.status === 416)) {
      answer.close();
      answer = await server.get(url);
      if (!hasRanges) tag = contentTag(answer);
    }
    if (answer.status === 200) found = await measure(answer, name, url);

    if (found?.size === undefined || isWebPage(answer, found.head)) {
      if (server.meansAbsent(name, answer)) return undefined;
      throw server.refusal({ name, url }, answer);
    }
    const { size, head } = found;
    const identity = { url: server.urlOf(name), size, tag: server.commit ? undefined : tag };
    const version = digest(JSON.stringify(identity), head.subarray(0, HEAD_BYTES));
    return { name, ...identity, version, hasRanges, hash: answer.hash, head };
  } finally {
    answer.close();
  }
}

/**
 * Chromium and Deno fail on a range of a compressed copy. That is told from a passing failure by
 * the whole file coming while the range still does not.
 */
async function startFile(server: Server, url: string): Promise<Start> {
  try {
    return await startWithRange(server, url);
  } catch (error) {
    if (!(error instanceof FetchFailure)) throw error;
  }
  const whole = await server.get(url);
  const start = await startWithRange(server, url).catch(() => undefined);
  if (start) whole.close();
  return start ?? { answer: whole };
}

async function startWithRange(server: Server, url: string): Promise<Start> {
  const answer = await server.get(url, { start: 0, end: HEAD_BYTES });
  return { answer, found: answer.status === 206 ? await readPart(answer) : undefined };
}

interface Start {
  answer: Answer;
  /** What a usable range has told. */
  found?: Finding;
}

interface Finding {
  head: Uint8Array;
  size: number | undefined;
}

/** Undefined if the range is of a compressed copy, and so of no use. */
async function readPart(answer: Answer): Promise<Finding | undefined> {
  if (isCompressed(answer)) return undefined;
  const head = await readOn(answer, new Uint8Array(), HEAD_BYTES + 1);
  const range = contentRange(answer);
  const length = range?.end ?? Number(answer.headers.get('content-length') ?? HEAD_BYTES);
  return head.length === length ? { head, size: range?.size } : undefined;
}

/** Reads no more of a whole file than it takes to learn its size. */
async function measure(answer: Answer, name: string, url: string): Promise<Finding> {
  let head = await readOn(answer, new Uint8Array(), HEAD_BYTES);
  const length = head.length < HEAD_BYTES ? head.length : bodyLength(answer);
  if (length !== undefined) return { head, size: length };

  if (name.endsWith('.safetensors')) {
    const dataStart = 8 + Number(new DataView(head.buffer).getBigUint64(0, true));
    head = await readOn(answer, head, Math.min(dataStart, MOST_MEASURED_BYTES));
    const size = dataStart + tensorBytes(head.subarray(8, dataStart));
    if (Number.isSafeInteger(size)) return { head, size };
  }
  head = await readOn(answer, head, MOST_MEASURED_BYTES);
  if (head.length < MOST_MEASURED_BYTES) return { head, size: head.length };
  throw new FlashmoonError(
    'download',
    `the server does not tell the size of ${shownUrl(url)}, which is over ${MOST_MEASURED_BYTES} bytes`,
  );
}

/** Where the last tensor ends, by a safetensors header. NaN if it is no such header. */
function tensorBytes(header: Uint8Array): number {
  type Entries = Record<string, { data_offsets?: number[] } | null>;
  try {
    const entries = Object.values(JSON.parse(new TextDecoder().decode(header)) as Entries);
    return entries.reduce((end, entry) => Math.max(end, entry?.data_offsets?.[1] ?? 0), 0);
  } catch {
    return NaN;
  }
}

/** Extends `head` until it has at least `bytes`, or the body ends. */
export async function readOn(answer: Answer, head: Uint8Array, bytes: number): Promise<Uint8Array> {
  const chunks = [head];
  let length = head.length;
  for (let chunk; length < bytes && (chunk = await answer.next()); length += chunk.length) {
    chunks.push(chunk);
  }
  return concatenate(chunks);
}
