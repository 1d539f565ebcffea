// A model on a server. Nothing is stored before `prefetch`, so neither a look at a model nor an
// address that holds a broken one leaves anything in the cache.
import { oneAtATime } from '../core/queue.js';
import { FlashmoonError, hasCode } from '../error.js';
import { type FileSpan, blocksOf } from './blocks.js';
import { CacheSupply } from './cache-supply.js';
import { type Manifest, ModelCache, openStore } from './cache.js';
import { DirectSupply } from './direct-supply.js';
import { Downloader } from './downloader.js';
import { isHubOffline } from './environment.js';
import { listWeights } from './listing.js';
import { cachedNameOf } from './locate.js';
import { checkFileName, isGguf, quote, shownUrl } from './names.js';
import { type RemoteFile, probe } from './probe.js';
import { checkRange } from './ranges.js';
import type { Patience } from './retry.js';
import { Server } from './server.js';
import { readOnly } from './store.js';
import { FileChangedError } from './stream.js';
import type { Supply } from './supply.js';
import type {
  ByteRange,
  Choices,
  ModelFile,
  ModelFiles,
  Observer,
  RemoteLocator,
} from './types.js';

export async function remoteFiles(
  locator: RemoteLocator,
  patience: Patience,
  observer: Observer,
): Promise<ModelFiles> {
  const server = new Server(locator, patience, observer);
  if (!locator.cache) return new RemoteFiles(locator, server);
  const stores = locator.cache !== 'read-only';
  const store = await openStore();
  const cache = new ModelCache(stores ? store : readOnly(store), cachedNameOf(locator));
  return new RemoteFiles(locator, server, cache, await cache.readManifest(), stores);
}

class RemoteFiles implements ModelFiles {
  onDownload?: (bytes: number) => void;

  /** Undefined for a file that the model is known to lack. */
  private readonly files = new Map<string, RemoteFile | undefined>();
  private readonly supply: Supply;
  private readonly inTurn = oneAtATime();
  private isPrefetched = false;
  /**
   * Whether an earlier download has ended. This release may ask for extras that its release did not,
   * and the model opens even if they can be neither fetched nor kept.
   */
  private readonly isSaved: boolean = false;
  private areExtrasUnreachable = false;
  private listing?: string[];

  constructor(
    private readonly locator: RemoteLocator,
    private readonly server: Server,
    private readonly cache?: ModelCache,
    manifest?: Manifest,
    stores = false,
  ) {
    if (manifest?.home === server.home) {
      this.isSaved = true;
      server.commit = manifest.commit;
      this.listing = manifest.listing;
      for (const file of manifest.files) this.files.set(file.name, file);
      for (const name of manifest.absent) this.files.set(name, undefined);
    }
    const downloader = new Downloader(server, (bytes) => this.onDownload?.(bytes));
    this.supply =
      cache && stores
        ? new CacheSupply(downloader, cache, new Set(manifest?.files))
        : new DirectSupply(downloader, cache);
  }

  async choices(): Promise<Choices> {
    const { locator } = this;
    if (locator.kind === 'url') {
      return { names: [], tag: locator.file ?? '', source: shownUrl(locator.url) };
    }
    const { id, tag = '' } = locator;
    if (!this.isSaved && !isGguf(tag)) {
      // Many repositories of GGUF files have a config.json all the same, but their names tell.
      const mayBeGguf = tag || /\/.*gguf/i.test(id) || !(await this.open('config.json'));
      if (mayBeGguf) this.listing ??= await listWeights(this.server, tag !== '');
    }
    return { names: this.listing ?? [], tag, source: id };
  }

  async open(name: string, required = true): Promise<ModelFile | undefined> {
    checkFileName(name);
    // One at a time, since the first answer names the commit for the others.
    const file = await this.inTurn(() =>
      required || this.files.has(name) ? this.lookUp(name) : this.extra(() => this.lookUp(name)),
    );
    if (!file) return undefined;
    return {
      size: file.size,
      read: (offset, bytes) => this.read({ name, offset, bytes }),
      readIfReachable: (offset, bytes) => this.readIfReachable({ name, offset, bytes }),
    };
  }

  async missingBytes(ranges: ByteRange[]): Promise<number> {
    return this.supply.missingBytes(ranges.map((range) => this.spanOf(range)));
  }

  async prefetch(ranges: ByteRange[]): Promise<void> {
    const spans = ranges.map((range) => this.spanOf(range));
    try {
      await this.watchForChange(this.supply.prepare(spans));
      this.isPrefetched = true;
      await this.writeManifest();
    } catch (error) {
      const onlyExtrasAreLost =
        hasCode(error, 'storage') && this.isSaved && (await this.has(spans));
      if (!onlyExtrasAreLost) throw error;
    }
  }

  doubtCache(): boolean {
    return this.supply.doubtCache?.() ?? false;
  }

  private async lookUp(name: string): Promise<RemoteFile | undefined> {
    if (!this.files.has(name)) {
      this.files.set(name, await probe(this.server, name));
      if (this.isPrefetched) await this.writeManifest();
    }
    return this.files.get(name);
  }

  private async read(range: ByteRange): Promise<Uint8Array> {
    return this.watchForChange(this.supply.read(this.spanOf(range)));
  }

  private async readIfReachable(range: ByteRange): Promise<Uint8Array | undefined> {
    const span = this.spanOf(range);
    if (!this.isSaved || (await this.has([span]))) return this.read(range);
    // If the file has changed on the server, the saved version stays.
    return this.inTurn(() => this.extra(() => this.supply.read(span)));
  }

  /** For a saved model, the first request that fails is the last, and gives undefined. */
  private async extra<Result>(request: () => Promise<Result>): Promise<Result | undefined> {
    if (!this.isSaved) return request();
    if (this.areExtrasUnreachable) return undefined;
    try {
      return await this.server.briefly(request);
    } catch (error) {
      if (!hasCode(error, 'download')) throw error;
      this.areExtrasUnreachable = true;
      const { observer } = this.server;
      observer.wait(undefined);
      const isKnownOffline = isHubOffline() || globalThis.navigator?.onLine === false;
      if (!isKnownOffline) observer.warn(`the saved model is used as it is: ${error.message}`);
      return undefined;
    }
  }

  private async has(spans: FileSpan[]): Promise<boolean> {
    return (await this.cache?.missingAmong(spans.flatMap(blocksOf)))?.length === 0;
  }

  private spanOf(range: ByteRange): FileSpan {
    const file = this.files.get(range.name);
    if (!file) throw new FlashmoonError('invalid', `${quote(range.name)} has not been opened`);
    checkRange(range, file.size);
    return { file, start: range.offset, end: range.offset + range.bytes };
  }

  /** What has been read cannot be taken back, so it is the next load that gets the new version. */
  private async watchForChange<Result>(work: Promise<Result>): Promise<Result> {
    try {
      return await work;
    } catch (error) {
      if (error instanceof FileChangedError) await this.cache?.removeManifest();
      throw error;
    }
  }

  private async writeManifest(): Promise<void> {
    await this.cache?.writeManifest({
      home: this.server.home,
      commit: this.server.commit,
      files: [...this.files.values()].flatMap((file) => (file ? { ...file, head: undefined } : [])),
      absent: [...this.files.keys()].filter((name) => !this.files.get(name)),
      listing: this.listing,
    });
  }
}
