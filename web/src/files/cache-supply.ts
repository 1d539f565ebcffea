// With a cache, all that will be read is downloaded first.
import { oneAtATime } from '../core/queue.js';
import { FlashmoonError } from '../error.js';
import { type FileSpan, type Run, blocksOf, runsOf } from './blocks.js';
import type { ModelCache } from './cache.js';
import type { Downloader } from './downloader.js';
import { shownUrl } from './names.js';
import type { RemoteFile } from './probe.js';
import { concatenate, totalBytes } from './ranges.js';
import type { Supply } from './supply.js';

export class CacheSupply implements Supply {
  /** What has been prepared or read. The next load will read it too, perhaps without a network. */
  private wanted: FileSpan[] = [];
  private isPrepared = false;
  private hasReadCache = false;
  /** Once the cache is doubted: what has been read from the server in its place. */
  private replacements?: FileSpan[];
  private readonly inTurn = oneAtATime();

  constructor(
    private readonly downloader: Downloader,
    private readonly cache: ModelCache,
    /** Those that an earlier load has checked. */
    private readonly checked: Set<RemoteFile>,
  ) {}

  async missingBytes(spans: FileSpan[]): Promise<number> {
    return totalBytes(await this.missingRuns(this.wanted.concat(spans)));
  }

  prepare(spans: FileSpan[]): Promise<void> {
    this.wanted = this.wanted.concat(spans);
    this.isPrepared = true;
    return this.inTurn(() => this.fillCache());
  }

  async read(span: FileSpan): Promise<Uint8Array> {
    if (!this.isPrepared) return this.readEarly(span);
    const cached = await this.cache.read(span);
    if (cached) return cached;
    // The span was not foreseen, or the cache has been deleted or damaged meanwhile.
    await this.prepare([span]);
    return (await this.cache.read(span)) ?? this.downloader.peek(span);
  }

  doubtCache(): boolean {
    if (this.isPrepared || !this.hasReadCache || this.replacements) return false;
    this.replacements = [];
    return true;
  }

  /** Stores nothing yet. */
  private async readEarly(span: FileSpan): Promise<Uint8Array> {
    const cached = !this.replacements && (await this.cache.read(span));
    this.hasReadCache ||= Boolean(cached);
    const data = cached || (await this.peek(span));
    this.wanted.push(span);
    return data;
  }

  /** Holds on to a file's first bytes, so that they need come only once. */
  private async peek(span: FileSpan): Promise<Uint8Array> {
    const { file, start, end } = span;
    const data = await this.downloader.peek(span);
    const { head = new Uint8Array() } = file;
    if (start === 0 && end > head.length) file.head = data.slice();
    // A GGUF header is read in growing pieces.
    else if (start === head.length) file.head = concatenate([head, data]);
    this.replacements?.push(span);
    return data;
  }

  private async missingRuns(spans: FileSpan[]): Promise<Run[]> {
    const missing = await this.cache.missingAmong(spans.flatMap(blocksOf));
    return runsOf(missing.concat(this.replacements?.flatMap(blocksOf) ?? []));
  }

  private async fillCache(): Promise<void> {
    const runs = await this.missingRuns(this.wanted);
    if (runs.length > 0) {
      await this.cache.removeStale(runs.map(({ file }) => file));
      const neededBytes = totalBytes(runs.flatMap(({ blocks }) => blocks));
      await this.checkRoom(neededBytes);
      await this.cache.planToAdd(neededBytes);
      for (const { file } of runs) this.checked.delete(file);
      await this.downloader.download(runs, (block, data) => this.cache.writeBlock(block, data));
      this.replacements &&= [];
    }
    await this.cache.removePlan();
    for (const file of new Set(this.wanted.map(({ file }) => file))) await this.checkHash(file);
  }

  private async checkHash(file: RemoteFile): Promise<void> {
    if (!file.hash || this.checked.has(file)) return;
    const actual = await this.cache.hashOf(file);
    if (actual === undefined || actual === file.hash) return void this.checked.add(file);
    await this.cache.removeManifest();
    await this.cache.removeBlocks(blocksOf({ file, start: 0, end: file.size }));
    throw new FlashmoonError(
      'download',
      `cannot download ${shownUrl(file.url)}: the bytes that arrived have the hash ${actual} ` +
        `instead of ${file.hash}, and were not kept. Load the model again`,
    );
  }

  private async checkRoom(needed: number): Promise<void> {
    const { store } = this.cache;
    const free = await store.freeBytes();
    if (free >= needed) return;
    const [neededText, freeText] = [needed, free].map((bytes) => bytes.toLocaleString('en'));
    throw new FlashmoonError(
      'storage',
      `the download needs ${neededText} bytes, but ${freeText} are free in ${store.place}`,
    );
  }
}
