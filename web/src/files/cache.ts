// The cache's format. Users keep it across releases, so a change needs new names for the stores.
//
// Each model has blocks, and a manifest once its download is complete. A block's key is
// `<file's name>-<file's version>-<start>-<end>`, with the first two as digests, so blocks of
// different versions cannot be mistaken for each other. With a manifest, the server is not asked
// again. Without, it is asked about each file, and the blocks that still match are used. While
// blocks are on their way, a plan says how many bytes there will be.
import { builtin, hasNodeApi } from '../core/host.js';
import { type FileSpan, blocksOf } from './blocks.js';
import { browserStore } from './browser-store.js';
import { digest } from './digest.js';
import { openDiskStore } from './disk-store.js';
import type { FileVersion } from './probe.js';
import { concatenate, partOf, totalBytes } from './ranges.js';
import type { Store } from './store.js';

const MANIFEST = 'manifest.json';
const PLAN = 'plan.json';
const BLOCK_KEY = /^[\da-f]+-[\da-f]+-(\d+)-(\d+)$/;

export interface Manifest {
  /** The model's address. An id on another hub is another model. */
  home: string;
  commit?: string;
  files: FileVersion[];
  absent: string[];
  /** The repository's files of weights, if they had to be listed. */
  listing?: string[];
}

interface Plan {
  totalBytes: number;
}

export class ModelCache {
  constructor(
    readonly store: Store,
    private readonly source: string,
  ) {}

  readManifest(): Promise<Manifest | undefined> {
    return this.readJson(MANIFEST);
  }

  /** A cache that is up to date may be read-only. */
  async writeManifest(manifest: Manifest): Promise<void> {
    if (JSON.stringify(manifest) === JSON.stringify(await this.readManifest())) return;
    await this.writeJson(MANIFEST, manifest);
  }

  removeManifest(): Promise<void> {
    return this.store.remove(this.source, MANIFEST);
  }

  readPlan(): Promise<Plan | undefined> {
    return this.readJson(PLAN);
  }

  async planToAdd(bytes: number): Promise<void> {
    await this.writeJson(PLAN, { totalBytes: (await this.storedBytes()) + bytes } satisfies Plan);
  }

  async removePlan(): Promise<void> {
    if (await this.readPlan()) await this.store.remove(this.source, PLAN);
  }

  async storedBytes(): Promise<number> {
    const blocks = (await this.store.keys(this.source)).flatMap((key) => {
      const match = BLOCK_KEY.exec(key);
      return match ? { start: Number(match[1]), end: Number(match[2]) } : [];
    });
    return totalBytes(blocks);
  }

  async missingAmong(blocks: FileSpan[]): Promise<FileSpan[]> {
    const keys = new Set(await this.store.keys(this.source));
    return blocks.filter((block) => !keys.has(keyOf(block)));
  }

  /** Undefined unless all of the span is there. */
  async read(span: FileSpan): Promise<Uint8Array | undefined> {
    const parts = await Promise.all(
      blocksOf(span).map(async (block) => {
        const data = await this.readBlock(block);
        return data && partOf(data, block.start, span);
      }),
    );
    return parts.every((part) => part !== undefined) ? concatenate(parts) : undefined;
  }

  writeBlock(block: FileSpan, data: Uint8Array): Promise<void> {
    return this.store.put(this.source, keyOf(block), data);
  }

  async removeBlocks(blocks: FileSpan[]): Promise<void> {
    for (const block of blocks) await this.store.remove(this.source, keyOf(block));
  }

  /** Of the same kind as `file.hash`. Undefined unless all of the file is there. */
  async hashOf(file: FileVersion): Promise<string | undefined> {
    const blocks = blocksOf({ file, start: 0, end: file.size });
    if ((await this.missingAmong(blocks)).length > 0) return undefined;
    const { createHash } = await builtin('node:crypto');
    const isFromGit = file.hash?.length === 40;
    const hash = isFromGit
      ? createHash('sha1').update(`blob ${file.size}\0`)
      : createHash('sha256');
    for (const block of blocks) {
      const data = await this.readBlock(block);
      if (!data) return undefined;
      hash.update(data);
    }
    return hash.digest('hex');
  }

  /** Removes other versions of these files, and blocks that were left half written. */
  async removeStale(files: FileVersion[]): Promise<void> {
    const versions = new Map(files.map((file) => [digest(file.name), file.version]));
    for (const key of await this.store.keys(this.source)) {
      const [name, version] = key.split('-');
      const isCurrent = versions.get(name) === version && BLOCK_KEY.test(key);
      if (versions.has(name) && !isCurrent) await this.store.remove(this.source, key);
    }
  }

  private async readBlock(block: FileSpan): Promise<Uint8Array | undefined> {
    const data = await this.store.get(this.source, keyOf(block));
    if (!data || data.length === block.end - block.start) return data;
    await this.removeBlocks([block]);
    return undefined;
  }

  private async readJson<Value>(key: string): Promise<Value | undefined> {
    const text = new TextDecoder().decode(await this.store.get(this.source, key));
    try {
      return JSON.parse(text) as Value;
    } catch {
      return undefined; // There is none, or a power cut has emptied it.
    }
  }

  private writeJson(key: string, value: object): Promise<void> {
    return this.store.put(this.source, key, new TextEncoder().encode(JSON.stringify(value)));
  }
}

export async function openStore(): Promise<Store> {
  return hasNodeApi ? openDiskStore() : browserStore;
}

function keyOf({ file, start, end }: FileSpan): string {
  return `${digest(file.name)}-${file.version}-${start}-${end}`;
}
