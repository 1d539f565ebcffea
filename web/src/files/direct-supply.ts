// When nothing is stored, each read is a request, unless the cache has its bytes. But a server that
// ignores Range would start from the top each time, so its files are downloaded once and held in
// memory.
import { type FileSpan, blocksOf } from './blocks.js';
import type { ModelCache } from './cache.js';
import type { Downloader } from './downloader.js';
import { totalBytes } from './ranges.js';
import type { Supply } from './supply.js';

export class DirectSupply implements Supply {
  private isPrepared = false;
  private hasReadCache = false;

  constructor(
    private readonly downloader: Downloader,
    private cache?: ModelCache,
  ) {}

  async missingBytes(spans: FileSpan[]): Promise<number> {
    const missing = await this.missingAmong(spans);
    const parts = missing.filter(({ file }) => file.hasRanges);
    return totalBytes(parts) + totalBytes(filesToHold(missing));
  }

  async prepare(spans: FileSpan[]): Promise<void> {
    this.isPrepared = true;
    for (const whole of filesToHold(await this.missingAmong(spans))) {
      whole.file.head = await this.downloader.read(whole);
    }
  }

  async read(span: FileSpan): Promise<Uint8Array> {
    const cached = await this.cache?.read(span);
    if (cached) {
      this.hasReadCache = true;
      return cached;
    }
    const isProgress = this.isPrepared && span.file.hasRanges;
    return isProgress ? this.downloader.read(span) : this.downloader.peek(span);
  }

  doubtCache(): boolean {
    if (this.isPrepared || !this.hasReadCache || !this.cache) return false;
    this.cache = undefined;
    return true;
  }

  /** Those that the cache does not have whole. */
  private async missingAmong(spans: FileSpan[]): Promise<FileSpan[]> {
    if (!this.cache) return spans;
    const blocks = spans.map(blocksOf);
    const missing = new Set(await this.cache.missingAmong(blocks.flat()));
    return spans.filter((_, i) => blocks[i].some((block) => missing.has(block)));
  }
}

function filesToHold(spans: FileSpan[]): FileSpan[] {
  return [...new Set(spans.map(({ file }) => file))]
    .filter((file) => !file.hasRanges)
    .map((file) => ({ file, start: 0, end: file.size }));
}
