// What was typed in earlier chats, in the file that cli/history.cpp keeps too. Any number of chats
// may have it at once. Nothing here throws: a chat can do without.
import { Buffer } from 'node:buffer';
import * as fs from 'node:fs';
import { dirname, isAbsolute, join } from 'node:path';
import process from 'node:process';
import { home, regularFileAt, replace } from './text-files.js';

export const MOST_ENTRIES = 1000;
const MOST_ENTRY_BYTES = 16 * 2 ** 10;
/** A file past this is cut to half, so that it is seldom rewritten. */
const MOST_BYTES = 2 ** 20;

function historyPath(): string | undefined {
  const { FLASHMOON_NO_HISTORY: off, XDG_STATE_HOME: given = '' } = process.env;
  // The XDG specification has a relative path ignored.
  const state = isAbsolute(given) ? given : join(home, '.local', 'state');
  return (!off || off === '0') && isAbsolute(state)
    ? join(state, 'flashmoon', 'history')
    : undefined;
}

function ifPossible<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}

/** The latest entries among the file's last bytes. A line that is cut or damaged is none. */
function latestIn(path: string, most: number): string[] {
  const size = regularFileAt(path)?.size ?? 0;
  const tail = Buffer.alloc(Math.min(size, most));
  const file = fs.openSync(path, 'r');
  ifPossible(() => fs.readSync(file, tail, 0, tail.length, size - tail.length));
  fs.closeSync(file);
  const lines = tail.toString().split('\n');
  const values = lines.map((line) => ifPossible((): unknown => JSON.parse(line)));
  return values.filter((value) => typeof value === 'string').slice(-MOST_ENTRIES);
}

const lineOf = (entry: string): string => `${JSON.stringify(entry.toWellFormed())}\n`;

/** Oldest first. */
export function readHistory(): string[] {
  const path = historyPath();
  return (path && ifPossible(() => latestIn(path, MOST_BYTES))) || [];
}

export function appendToHistory(entry: string): void {
  const path = historyPath();
  if (!path || Buffer.byteLength(entry) > MOST_ENTRY_BYTES) return;
  ifPossible(() => {
    fs.mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    if (regularFileAt(path)) fs.chmodSync(path, 0o600);
    // One write at the file's end, which another chat's cannot split.
    fs.appendFileSync(path, lineOf(entry), { mode: 0o600 });
    if (fs.statSync(path).size <= MOST_BYTES) return;
    const kept = latestIn(path, MOST_BYTES / 2);
    replace(path, kept.map(lineOf).join(''));
  });
}
