// Lines of UTF-8 that end in LF, CR LF or CR.
import { Buffer, isUtf8 } from 'node:buffer';
import process from 'node:process';
import type { Line, LineSource } from './line-source.js';

const MAX_LINE_BYTES = 64 * 2 ** 20;
const TERMINAL_LINE_BYTES = 4095;

const nameOf = (line: number): string => `line ${line} of standard input`;

/** These two take bytes as Latin-1 text, which has a character for each. */
function refuseWideText(start: string): void {
  const marked32 = start.startsWith('\xFF\xFE\0\0') || start.startsWith('\0\0\xFE\xFF');
  // Without a mark, Latin letters give it away.
  if (marked32 || /^(\xFF\xFE|\xFE\xFF|([^\0]\0){2}|(\0[^\0]){2})/.test(start)) {
    throw new Error(`standard input is ${marked32 ? 'UTF-32' : 'UTF-16'}; save it as UTF-8`);
  }
}

function decode(latin1: string, name: string): string {
  const bytes = Buffer.from(latin1, 'latin1');
  if (isUtf8(bytes)) return bytes.toString();
  const repaired = Buffer.from(bytes.toString());
  const differs = repaired.findIndex((byte, at) => byte !== bytes[at]);
  const offset = repaired.lastIndexOf('\uFFFD', differs);
  const advice = 'It may be Latin-1 or Windows-1252; save it as UTF-8';
  throw new Error(`${name} is not valid UTF-8 at byte ${offset}. ${advice}`);
}

async function* undecodedLines(): AsyncGenerator<string, void> {
  let [line, number, afterCr] = ['', 1, false];
  for await (const chunk of process.stdin as AsyncIterable<Buffer>) {
    const bytes = chunk.toString('latin1');
    const parts = bytes.slice(afterCr && bytes.startsWith('\n') ? 1 : 0).split(/\r\n?|\n/);
    afterCr = bytes.endsWith('\r');
    for (const [index, part] of parts.entries()) {
      line += part;
      if (line.length > MAX_LINE_BYTES) {
        throw new Error(`${nameOf(number)} has more than the limit of ${MAX_LINE_BYTES} bytes`);
      }
      if (index === parts.length - 1) break;
      yield line;
      [line, number] = ['', number + 1];
    }
  }
  if (line !== '') yield line;
}

export class PipedLines implements LineSource {
  readonly #lines = undecodedLines();
  #count = 0;

  async read(): Promise<Line | undefined> {
    const { done, value: bytes } = await this.#lines.next();
    if (done) return undefined;
    const name = nameOf(++this.#count);
    try {
      if (this.#count === 1) refuseWideText(bytes);
    } catch (error) {
      this.close();
      throw error;
    }
    // Only when the output is redirected. Linux has then dropped the rest of such a line.
    if (process.stdin.isTTY && bytes.length === TERMINAL_LINE_BYTES) {
      const advice = 'pipe the text in, or leave the output on the terminal';
      throw new Error(`the terminal cut ${name} at ${TERMINAL_LINE_BYTES} bytes; ${advice}`);
    }
    return { text: decode(bytes, name).replace(/^\uFEFF/, ''), end: 'enter' };
  }

  close(): void {
    void this.#lines.return();
  }
}
