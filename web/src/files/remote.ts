// A model on a server. Nothing is stored before `prefetch`, so neither a look at a model nor an
// address that holds a broken one leaves anything in the cache.
import { oneAtATime } from '../core/queue.js';
import { FlashmoonError } from '../error.js';
import type { FileSpan } from './blocks.js';
import { CacheSupply } from './cache-supply.js';
import { type Manifest, ModelCache, openStore } from './cache.js';
import { DirectSupply } from './direct-supply.js';
import { Downloader } from './downloader.js';
import { checkFileName, quote } from './names.js';
import { type RemoteFile, probe } from './probe.js';
import { checkRange } from './ranges.js';
import type { Patience } from './retry.js';
import { type RemoteLocator, Server } from './server.js';
import { FileChangedError } from './stream.js';
import type { Supply } from './supply.js';
import type { ByteRange, ModelFile, ModelFiles } from './types.js';

export async function remoteFiles(locator: RemoteLocator, patience: Patience): Promise<ModelFiles> {
  const source = locator.kind === 'hub' ? locator.id : locator.url;
  const cache = locator.cache ? new ModelCache(await openStore(), source) : undefined;
  return new RemoteFiles(new Server(locator, patience), cache, await cache?.readManifest());
}

class RemoteFiles implements ModelFiles {
  onDownload?: (bytes: number) => void;

  /** Undefined for a file that the model is known to lack. */
  private readonly files = new Map<string, RemoteFile | undefined>();
  private readonly supply: Supply;
  private readonly inTurn = oneAtATime();
  private isPrefetched = false;

  constructor(
    private readonly server: Server,
    private readonly cache: ModelCache | undefined,
    manifest: Manifest | undefined,
  ) {
    if (manifest?.home === server.home) {
      server.commit = manifest.commit;
      for (const file of manifest.files) this.files.set(file.name, file);
      for (const name of manifest.absent) this.files.set(name, undefined);
    }
    const downloader = new Downloader(server, (bytes) => this.onDownload?.(bytes));
    this.supply = cache
      ? new CacheSupply(downloader, cache, new Set(manifest?.files))
      : new DirectSupply(downloader);
  }

  async open(name: string): Promise<ModelFile | undefined> {
    checkFileName(name);
    // One at a time, since the first answer names the commit for the others.
    const file = await this.inTurn(() => this.lookUp(name));
    return file && { size: file.size, read: (offset, bytes) => this.read({ name, offset, bytes }) };
  }

  async missingBytes(ranges: ByteRange[]): Promise<number> {
    return this.supply.missingBytes(ranges.map((range) => this.spanOf(range)));
  }

  async prefetch(ranges: ByteRange[]): Promise<void> {
    await this.watchForChange(this.supply.prepare(ranges.map((range) => this.spanOf(range))));
    this.isPrefetched = true;
    await this.writeManifest();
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
    });
  }
}
