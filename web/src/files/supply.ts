import type { FileSpan } from './blocks.js';

/** How a server's bytes reach their reader: by way of the cache, or directly. */
export interface Supply {
  /** What preparing and reading these spans would download. */
  missingBytes(spans: FileSpan[]): Promise<number>;
  /** Is told of the spans that will be read. */
  prepare(spans: FileSpan[]): Promise<void>;
  read(span: FileSpan): Promise<Uint8Array>;
  /** As in ModelFiles. */
  doubtCache?(): boolean;
}
