// What users can do with the cache.
import { ModelCache, openStore } from './cache.js';
import { cachedName } from './locate.js';
import type { CachedModel } from './types.js';

/** The models that have been downloaded, in whole or in part. */
export async function listCachedModels(): Promise<CachedModel[]> {
  const store = await openStore();
  const describe = async (source: string): Promise<CachedModel> => ({
    source,
    bytes: await new ModelCache(store, source).storedBytes(),
  });
  return Promise.all((await store.sources()).sort().map(describe));
}

/** False if the model was not in the cache. */
export async function deleteCachedModel(source: string | URL): Promise<boolean> {
  const name = cachedName(source);
  const store = await openStore();
  if (!(await store.sources()).includes(name)) return false;
  await store.clear(name);
  return true;
}
