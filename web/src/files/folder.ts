// A folder on disk, in Node and Deno. No file stays open, as a worker may be ended at any time.
import { builtin } from '../core/host.js';
import { FlashmoonError, messageOf } from '../error.js';
import { localFiles } from './local.js';
import { quote } from './names.js';
import type { ModelFiles } from './types.js';

export async function folderFiles(folder: string, file = ''): Promise<ModelFiles> {
  const { lstat, readdir, stat } = await builtin('node:fs/promises');
  const paths = await builtin('node:path');
  // A folder that cannot be listed may still give its files.
  const names = file ? [] : await readdir(folder).catch(() => []);
  return localFiles({ names, tag: file, source: quote(folder) }, async (name) => {
    const path = paths.join(folder, name);
    const fail = (error: unknown): never => {
      throw new FlashmoonError('invalid', `cannot read ${quote(path)}: ${messageOf(error)}`);
    };
    // A broken link is a file that cannot be read, not one that is absent.
    if (!(await unlessAbsent(lstat(path)).catch(fail))) return undefined;
    const status = await stat(path).catch(fail);
    if (!status.isFile()) fail('it is not a file');
    return { size: status.size, read: (offset, bytes) => readAt(path, offset, bytes).catch(fail) };
  });
}

export async function unlessAbsent<Result>(work: Promise<Result>): Promise<Result | undefined> {
  try {
    return await work;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    throw error;
  }
}

async function readAt(path: string, offset: number, bytes: number): Promise<Uint8Array> {
  const { open } = await builtin('node:fs/promises');
  const file = await open(path);
  try {
    const data = new Uint8Array(bytes);
    for (let done = 0; done < bytes;) {
      const { bytesRead } = await file.read(data, done, bytes - done, offset + done);
      if (bytesRead === 0) throw new Error(`it ends before byte ${offset + bytes}`);
      done += bytesRead;
    }
    return data;
  } finally {
    await file.close();
  }
}
