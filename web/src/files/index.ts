// A model's bytes: from a folder, from picked files, or from a server by way of a cache.
import { FlashmoonError, hasCode } from '../error.js';
import { folderFiles } from './folder.js';
import { pickedFiles } from './picked.js';
import { remoteFiles } from './remote.js';
import { PATIENCE } from './retry.js';
import type { Locator, ModelFiles, Observer } from './types.js';

export { deleteCachedModel, listCachedModels } from './cached-models.js';
export { cachedNameOf, locate } from './locate.js';

const NOBODY: Observer = { warn() {}, wait() {} };

export async function openFiles(
  locator: Locator,
  patience = PATIENCE,
  observer = NOBODY,
): Promise<ModelFiles> {
  if (locator.kind === 'folder') return folderFiles(locator.path, locator.file);
  if (locator.kind === 'files') return pickedFiles(locator.files, locator.paths);
  return remoteFiles(locator, patience, observer);
}

/**
 * Runs `parse` again on the server's bytes if it refuses cached ones, which were sound when they were
 * stored. They are replaced only if the server's are better, so a refusal never costs the weights.
 */
export async function pastDamagedCache<Result>(
  files: ModelFiles,
  parse: () => Promise<Result>,
): Promise<Result> {
  try {
    return await parse();
  } catch (refusal) {
    if (!hasCode(refusal, 'invalid') || !files.doubtCache?.()) throw refusal;
    return parse().catch((error) => {
      if (!hasCode(error, 'download')) throw error;
      const message = `${refusal.message}. The cached copy may be damaged, but ${error.message}`;
      throw new FlashmoonError('download', message);
    });
  }
}
