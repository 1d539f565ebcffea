// Where a model's bytes come from.

/**
 * A Hugging Face id such as `Qwen/Qwen3-0.6B`, the URL of a folder, the files that a user picked,
 * or in Node and Deno a folder's path.
 */
export type ModelSource = string | URL | Iterable<File>;

export interface SourceOptions {
  /** Whether to keep downloads for next time. The default is true. */
  cache?: boolean;
  /** The hub's address. The default is `HF_ENDPOINT`, or else `https://huggingface.co`. */
  endpoint?: string;
  /** For gated models. The default is `HF_TOKEN`. It is sent to the hub alone. */
  token?: string;
}

export interface CachedModel {
  /** The Hugging Face id or URL that it was loaded by. */
  source: string;
  bytes: number;
}

/** A source that can be posted to a worker. Its URLs are absolute, and their paths end in `/`. */
export type Locator =
  | { kind: 'hub'; id: string; endpoint: string; token?: string; cache: boolean }
  | { kind: 'url'; url: string; cache: boolean }
  | { kind: 'folder'; path: string }
  | { kind: 'files'; files: File[]; paths: string[] };

export interface ByteRange {
  /** The name of a file that has been opened. */
  name: string;
  offset: number;
  bytes: number;
}

export interface ModelFile {
  readonly size: number;
  /** Gives exactly these bytes, at most 64 MiB, downloading what is not at hand. */
  read(offset: number, bytes: number): Promise<Uint8Array>;
}

export interface ModelFiles {
  /** Undefined if the model has no such file. It downloads next to nothing. */
  open(name: string): Promise<ModelFile | undefined>;
  /** The bytes that prefetching and reading these ranges would download, in whole blocks. */
  missingBytes(ranges: ByteRange[]): Promise<number>;
  /**
   * Downloads the ranges, and whatever has been read so far, into the cache if there is one. Call it
   * even if no bytes are missing: nothing is stored before it, and it marks the model as complete.
   */
  prefetch(ranges: ByteRange[]): Promise<void>;
  /**
   * For when what has been read makes no sense. True if some of it came from the cache, and nothing
   * has been prefetched. Reads then go to the server, and `prefetch` replaces the cached bytes.
   */
  doubtCache?(): boolean;
  /** Is told of the missing bytes as they arrive, from `prefetch` on. Retries do not count twice. */
  onDownload?: (bytes: number) => void;
}
