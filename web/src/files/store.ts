// Where downloads are kept.
import { FlashmoonError, messageOf } from '../error.js';

/** For each model's source, a set of named values. Failures are `storage` errors. */
export interface Store {
  /** For people. */
  readonly place: string;
  sources(): Promise<string[]>;
  keys(source: string): Promise<string[]>;
  get(source: string, key: string): Promise<Uint8Array | undefined>;
  /** The value appears whole or not at all, whoever else is writing it. */
  put(source: string, key: string, value: Uint8Array): Promise<void>;
  remove(source: string, key: string): Promise<void>;
  clear(source: string): Promise<void>;
  /** Infinity if it is not known. */
  freeBytes(): Promise<number>;
}

/** Changes nothing, and takes a store that fails for an empty one. */
export function readOnly(store: Store): Store {
  const ignore = (): Promise<void> => Promise.resolve();
  return {
    ...store,
    keys: (source) => store.keys(source).catch(() => []),
    get: (source, key) => store.get(source, key).catch(() => undefined),
    put: ignore,
    remove: ignore,
    clear: ignore,
  };
}

export function storageError(place: string, error: unknown): FlashmoonError {
  const cause = messageOf(error) || String(error);
  return new FlashmoonError('storage', `cannot keep models in ${place}: ${cause}`);
}
