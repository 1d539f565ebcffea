// The buffers that results are copied to, and mapping them.

const MAP_READ = 1;

/**
 * What C++ holds for such a buffer. It keeps these for reuse, and hears of a failed allocation too
 * late to know which it was. So the buffer is made when it is needed, and again if that failed.
 */
export class Staging {
  buffer?: GPUBuffer;
  isBroken = false;

  constructor(readonly size: number) {}
}

export class Readbacks {
  private readonly filled = new Set<GPUBuffer>();
  private readonly mappings = new Map<GPUBuffer, Promise<unknown>>();

  /** Call before a copy to the buffer is submitted. Its last result may never have been read. */
  expect(buffer: GPUBuffer): void {
    this.forget(buffer);
    this.filled.add(buffer);
  }

  /**
   * Where mapping is slow, as in Deno, it is as slow for many buffers as for one, and stalls the
   * host. So nothing is mapped until it is needed, and then everything is.
   */
  map(buffer: GPUBuffer): Promise<unknown> | undefined {
    if (this.filled.has(buffer)) {
      for (const each of this.filled) {
        const mapping = each.mapAsync(MAP_READ);
        mapping.catch(() => {});
        this.mappings.set(each, mapping);
      }
      this.filled.clear();
    }
    return this.mappings.get(buffer);
  }

  allMapped(): Promise<unknown> {
    return Promise.allSettled(this.mappings.values());
  }

  read(buffer: GPUBuffer, offset: number, to: Uint8Array): void {
    to.set(new Uint8Array(buffer.getMappedRange(), offset, to.length));
    this.forget(buffer);
  }

  forget(buffer: GPUBuffer): void {
    this.filled.delete(buffer);
    if (this.mappings.delete(buffer)) buffer.unmap();
  }
}
