// What users can do with the cache.
import { ModelCache, openStore } from './cache.js';
import { cachedName } from './locate.js';
import type { CachedModel } from './types.js';

/** The models that have been downloaded, in whole or in part. */
export async function listCachedModels(): Promise<CachedModel[]> {
  const store = await openStore();
  const describe = async (source: string): Promise<CachedModel> => {
    const cache = new ModelCache(store, source);
    const [bytes, plan] = [await cache.storedBytes(), await cache.readPlan()];
    if (plan) return { source, bytes, unfinished: { totalBytes: plan.totalBytes } };
    // The first release wrote no plans.
    if (bytes > 0 && !(await cache.readManifest())) return { source, bytes, unfinished: {} };
    return { source, bytes };
  };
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
