// Output that no model, file name or server can use to drive the terminal.
import process from 'node:process';
import { messageOf } from '../error.js';
import type { PromptProgress } from '../model/types.js';

/** So many tokens are read without a status. */
const SHORT_PROMPT = 256;

/** Replaces every control character but the newline and the tab. */
export function printable(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]/gu, '\uFFFD');
}

function dimmed(text: string): string {
  return `\x1b[2m${text}\x1b[0m`;
}

let statusShown = false;

/** If stderr is a terminal, a line there that the next status, note or reply replaces. */
function showStatus(text: string): void {
  if ((!text && !statusShown) || !process.stderr.isTTY) return;
  process.stderr.write(`\r${dimmed(text)}\x1b[K`);
  statusShown = text !== '';
}

export function showReading({ tokens, totalTokens }: PromptProgress): void {
  const shown = tokens < totalTokens && (statusShown || totalTokens - tokens > SHORT_PROMPT);
  showStatus(shown ? `Reading: ${tokens} of ${totalTokens} tokens` : '');
}

export function print(line: string): void {
  process.stdout.write(`${printable(line)}\n`);
}

export function printJson(value: unknown): void {
  print(JSON.stringify(value, undefined, 2));
}

/** A pipe gets the text exactly. */
export function printReply(text: string, dim = false): void {
  showStatus('');
  if (process.stdout.isTTY) {
    const shown = printable(text.replaceAll('\r', ''));
    process.stdout.write(dim ? dimmed(shown) : shown);
  } else {
    process.stdout.write(text);
  }
}

export const warn = (warning: string): void => note(`Warning: ${warning}`);

export function note(text: string): void {
  showStatus('');
  const shown = printable(text);
  process.stderr.write(`${process.stderr.isTTY ? dimmed(shown) : shown}\n`);
}

export function complain(error: unknown): void {
  showStatus('');
  process.stderr.write(`flashmoon: ${printable(messageOf(error))}\n`);
}

/** Ctrl-C aborts the signal. A second one ends the process, as it does outside this call. */
export async function interruptibly<Result>(
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const interrupt = new AbortController();
  const abort = (): void => interrupt.abort(new Error('stopped'));
  process.once('SIGINT', abort);
  try {
    return await work(interrupt.signal);
  } finally {
    process.off('SIGINT', abort);
  }
}
