// The store of browsers: in the Cache API, a cache for each model, with a response for each key.
import { type Store, storageError } from './store.js';

/** Starts each cache's name, and holds the format's version. */
const PREFIX = 'flashmoon-models-v1 ';
/** The Cache API's keys must be URLs. This one is never requested. */
const KEY_BASE = 'https://flashmoon.invalid/';
const PLACE = "this browser's storage";

/** Chromium reports no more free space than this, however much it would give. */
const MOST_REPORTED_BYTES = 10 * 2 ** 30;

export const browserStore: Store = {
  place: PLACE,
  async sources() {
    const names = (await look(() => caches.keys())) ?? [];
    const ours = names.filter((name) => name.startsWith(PREFIX));
    const sources = ours.map((name) => name.slice(PREFIX.length));
    const keys = await Promise.all(sources.map(keysOf));
    return sources.filter((_, index) => keys[index].length > 0);
  },
  keys: keysOf,
  get: (source, key) =>
    look(async () => {
      const response = await caches.match(KEY_BASE + key, { cacheName: PREFIX + source });
      // A body that has been lost or deleted is as good as absent, and is downloaded again.
      const body = await response?.arrayBuffer().catch(() => new ArrayBuffer(0));
      return body && new Uint8Array(body);
    }),
  put: (source, key, value) =>
    attempt(async () => {
      const cache = await caches.open(PREFIX + source);
      await cache.put(KEY_BASE + key, new Response(value as Uint8Array<ArrayBuffer>));
    }),
  remove: (source, key) =>
    attempt(async () => {
      await (await existingCache(source))?.delete(KEY_BASE + key);
    }),
  clear: (source) =>
    attempt(async () => {
      // A deleted cache keeps its space until every handle to it is collected, so it is emptied.
      const cache = await caches.open(PREFIX + source);
      await Promise.all((await cache.keys()).map((request) => cache.delete(request)));
      await caches.delete(PREFIX + source);
    }),
  freeBytes: () =>
    attempt(async () => {
      const { quota = Infinity, usage = 0 } = await navigator.storage.estimate();
      return quota - usage < MOST_REPORTED_BYTES ? Math.max(quota - usage, 0) : Infinity;
    }),
};

async function keysOf(source: string): Promise<string[]> {
  const requests = (await look(async () => (await existingCache(source))?.keys())) ?? [];
  return requests.map(({ url }) => url.slice(KEY_BASE.length));
}

/**
 * Opening a cache would create it. One that is deleted between these two steps does come back, and
 * so an empty cache counts as none.
 */
async function existingCache(source: string): Promise<Cache | undefined> {
  return (await caches.has(PREFIX + source)) ? caches.open(PREFIX + source) : undefined;
}

async function attempt<Result>(work: () => Promise<Result>): Promise<Result> {
  if (!isSecureContext) throw storageError(PLACE, 'it is closed to pages without HTTPS');
  try {
    return await work();
  } catch (error) {
    throw storageError(PLACE, error);
  }
}

/** A page that can keep nothing has nothing, which is no error. */
async function look<Result>(work: () => Promise<Result>): Promise<Result | undefined> {
  return isSecureContext ? attempt(work) : undefined;
}
