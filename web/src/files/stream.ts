// A span of a file from its server, in spite of broken connections.
import { FlashmoonError } from '../error.js';
import { bodyLength, contentRange, contentTag, isCompressed, isWebPage } from './answer.js';
import type { FileSpan } from './blocks.js';
import type { Answer } from './http.js';
import { shownUrl } from './names.js';
import type { RemoteFile } from './probe.js';
import { type Span, overlap, partOf } from './ranges.js';
import { Setback } from './retry.js';
import type { Server } from './server.js';

export class FileChangedError extends FlashmoonError {
  constructor(url: string) {
    super('download', `${shownUrl(url)} has changed on the server. Load the model again`);
  }
}

/** Yields each byte of the span once, in order. */
export async function* streamSpan(
  server: Server,
  span: FileSpan,
  signal?: AbortSignal,
): AsyncGenerator<Uint8Array> {
  const { file } = span;
  const known = partOf(file.head ?? new Uint8Array(), 0, span);
  if (known.length > 0) yield known;

  const backoff = server.backoffFor(file.url);
  for (let start = span.start + known.length; start < span.end;) {
    signal?.throwIfAborted();
    try {
      for await (const chunk of requestSpan(server, { file, start, end: span.end })) {
        signal?.throwIfAborted();
        backoff.noteProgress();
        start += chunk.length;
        yield chunk;
      }
    } catch (error) {
      await backoff.pauseAfter(error);
    }
  }
}

/** Yields what one request brings of the span, which is a byte or more. */
async function* requestSpan(server: Server, span: FileSpan): AsyncGenerator<Uint8Array> {
  const { file } = span;
  const answer = await server.get(file.url, file.hasRanges ? span : undefined);
  try {
    if (hasChanged(file, answer)) throw new FileChangedError(file.url);
    const isPart = answer.status === 206;
    if (!isPart && answer.status !== 200) throw server.refusal(file, answer);

    const sent = isPart ? partSent(answer, span) : { start: 0, end: file.size };
    let offset = sent.start;
    // A body that ends with the span is read to its end, so that its connection can be used again.
    for (let chunk; offset <= span.end && (chunk = await answer.next()); offset += chunk.length) {
      if (offset === 0 && isWebPage(answer, chunk)) throw server.refusal(file, answer);
      const part = partOf(chunk, offset, overlap(sent, span));
      if (part.length > 0) yield part;
    }
    if (offset <= span.start) {
      throw new Setback(`the server stopped at byte ${offset} of ${file.size}`);
    }
  } finally {
    answer.close();
  }
}

/** It holds the first byte that was asked for. CORS may hide Content-Range, but not the length. */
function partSent(answer: Answer, asked: Span): Span {
  const sent = contentRange(answer) ?? asked;
  const length = Number(answer.headers.get('content-length') ?? sent.end - sent.start);
  const holdsStart = sent.start <= asked.start && asked.start < sent.end;
  if (holdsStart && length === sent.end - sent.start && !isCompressed(answer)) return sent;
  throw new Setback(`the server sent other bytes than ${asked.start} to ${asked.end}`);
}

function hasChanged(file: RemoteFile, answer: Answer): boolean {
  if (answer.status >= 300) return answer.status === 404 || answer.status === 416;
  const size = answer.status === 206 ? contentRange(answer)?.size : bodyLength(answer);
  if (size !== undefined && size !== file.size) return true;
  return file.tag !== undefined && file.tag !== contentTag(answer);
}
