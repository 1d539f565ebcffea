// Where a model's bytes come from.
import type { ModelName } from './hub-id.js';

/**
 * A Hugging Face id such as `Qwen/Qwen3-0.6B`, which `@revision` and `:Q4_K_M` may follow, or the
 * address of its page; the URL of a folder or of a GGUF file; the files that a user picked; or in
 * Node and Deno the path of a folder or of a GGUF file.
 */
export type ModelSource = string | URL | Iterable<File>;

export interface SourceOptions {
  /**
   * Whether to keep downloads for next time. The default is true. `read-only` keeps none but uses
   * those that have been kept, and false leaves the cache alone.
   */
  cache?: boolean | 'read-only';
  /** The hub's address. The default is `HF_ENDPOINT`, or else `https://huggingface.co`. */
  endpoint?: string;
  /** For gated models. The default is `HF_TOKEN`. It is sent to the hub alone. */
  token?: string;
}

export interface CachedModel {
  /** The Hugging Face id or URL that it was loaded by. */
  source: string;
  bytes: number;
  /** Present if its download has not ended, with what `bytes` will be then, where that is known. */
  unfinished?: { totalBytes?: number };
}

type CacheUse = Required<SourceOptions>['cache'];

export type RemoteLocator =
  | (ModelName & { kind: 'hub'; endpoint: string; token?: string; cache: CacheUse })
  | { kind: 'url'; url: string; file?: string; cache: CacheUse };

/**
 * A source that can be posted to a worker. Its URLs are absolute, and their paths end in `/`. A `file`
 * is the name of a GGUF file in that folder.
 */
export type Locator =
  | RemoteLocator
  | { kind: 'folder'; path: string; file?: string }
  | { kind: 'files'; files: File[]; paths: string[] };

/** Hears of a server's troubles that are no error yet. It may be told the same many times. */
export interface Observer {
  warn(message: string): void;
  /** Why nothing is arriving, or undefined when something has. */
  wait(reason: string | undefined): void;
}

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
  /**
   * Only a server's files have it. It is `read`, but gives undefined if a finished download left
   * these bytes out and the server cannot be reached.
   */
  readIfReachable?(offset: number, bytes: number): Promise<Uint8Array | undefined>;
}

/** What the core chooses a GGUF file by: see `choose_gguf` in src/llm/gguf_names.h. */
export interface Choices {
  /** None if the tag names the file, or if the model is known to be in safetensors. */
  names: string[];
  tag: string;
  /** For messages. */
  source: string;
}

export interface ModelFiles {
  /** It costs a model in safetensors no request of its own. */
  choices(): Promise<Choices>;
  /**
   * Undefined if the model has no such file. It downloads next to nothing. Unless it is `required`,
   * a file that a finished download never asked for is also undefined if the server cannot be reached.
   */
  open(name: string, required?: boolean): Promise<ModelFile | undefined>;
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
