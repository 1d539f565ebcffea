// The files of /save and /load: `ConsoleFiles` of src/completion/console.h.
import { randomUUID } from 'node:crypto';
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import process from 'node:process';
import { messageOf } from '../error.js';

/** Empty if it is not known. */
export const home = process.env.HOME || process.env.USERPROFILE || '';

function naming<Result>(attempt: string, work: () => Result): Result {
  try {
    return work();
  } catch (cause) {
    throw new Error(`cannot ${attempt}: ${messageOf(cause)}`, { cause });
  }
}

/** Undefined if there is nothing there. Opening a pipe or a device might never end. */
export function regularFileAt(path: string): fs.Stats | undefined {
  const found = fs.statSync(path, { throwIfNoEntry: false });
  if (found?.isFile() === false) throw new Error('it is not a regular file');
  return found;
}

/** Bytes, since the core says what is wrong with a file that is not UTF-8. */
export function read(path: string, most: number): Uint8Array | undefined {
  return naming(`read ${path}`, () => {
    const found = regularFileAt(path);
    if (found && found.size > most) {
      throw new Error(`it has ${found.size} bytes, but the limit is ${most}`);
    }
    return found && fs.readFileSync(path);
  });
}

/** Atomically. The file keeps its permissions, and a symbolic link keeps pointing at it. */
export function replace(path: string, text: string | Uint8Array): void {
  naming(`write ${path}`, () => {
    const old = regularFileAt(path);
    const target = old ? fs.realpathSync(path) : path;
    const draft = join(dirname(target), `.flashmoon-${randomUUID()}`);
    try {
      fs.writeFileSync(draft, text, { flag: 'wx', mode: old && 0o600 });
      if (old) fs.chmodSync(draft, old.mode & 0o777);
      fs.renameSync(draft, target);
    } finally {
      fs.rmSync(draft, { force: true });
    }
  });
}
