// Carries the calls of src/grammar/crate_js.cpp to grammar.wasm, which is fetched on first use.
import { FlashmoonError, messageOf } from '../error.js';
import { lazily } from './lazy.js';
import { compile } from './module.js';

interface Exports {
  memory: WebAssembly.Memory;
  flashmoon_grammar_allocate(size: number): number;
  flashmoon_grammar_call(operation: number, subject: number, input: number, size: number): number;
  flashmoon_grammar_is_failure(object: number): number;
  flashmoon_grammar_data(object: number): number;
  flashmoon_grammar_size(object: number): number;
  flashmoon_grammar_release(object: number): void;
}

/** Holds one vocabulary and its matchers. After a trap its heap cannot be trusted. */
class Instance {
  readonly exports: Exports;
  crash?: FlashmoonError;

  constructor(module: WebAssembly.Module) {
    this.exports = new WebAssembly.Instance(module).exports as unknown as Exports;
  }

  call(operation: number, subject: number, input: Uint8Array): CrateObject {
    const { exports } = this;
    const result = this.guard(() => {
      const room = new CrateObject(this, exports.flashmoon_grammar_allocate(input.length));
      const bytes = room.bytes();
      bytes.set(input);
      const at = exports.flashmoon_grammar_call(operation, subject, bytes.byteOffset, input.length);
      room.release();
      return new CrateObject(this, at);
    });
    if (!exports.flashmoon_grammar_is_failure(result.address)) return result;
    const message = new TextDecoder().decode(result.bytes());
    result.release();
    throw new FlashmoonError('invalid', message);
  }

  private guard<Result>(work: () => Result): Result {
    try {
      if (!this.crash) return work();
    } catch (cause) {
      this.crash = new FlashmoonError('invalid', `grammar.wasm crashed: ${messageOf(cause)}`);
    }
    throw this.crash;
  }
}

class CrateObject {
  constructor(
    readonly instance: Instance,
    readonly address: number,
  ) {}

  call(operation: number, input: Uint8Array): CrateObject {
    return this.instance.call(operation, this.address, input);
  }

  /** Until the instance's next call. */
  bytes(): Uint8Array {
    const { exports } = this.instance;
    const start = exports.flashmoon_grammar_data(this.address) >>> 0;
    const size = exports.flashmoon_grammar_size(this.address);
    return new Uint8Array(exports.memory.buffer, start, size);
  }

  release(): void {
    if (!this.instance.crash) this.instance.exports.flashmoon_grammar_release(this.address);
  }
}

/** An object made of nothing but its input, and so made again in a new instance after a crash. */
class FirstObject {
  private object: CrateObject;

  constructor(private readonly make: () => CrateObject) {
    this.object = make();
  }

  call(operation: number, input: Uint8Array): CrateObject {
    if (this.object.instance.crash) this.object = this.make();
    return this.object.call(operation, input);
  }

  release(): void {
    this.object.release();
  }
}

const compiled = lazily(() => compile(new URL('../wasm/grammar.wasm', import.meta.url)));
let module: WebAssembly.Module;

export const grammar = {
  async load(): Promise<void> {
    module = await compiled();
  },

  /** The call that has no subject. */
  call(operation: number, input: Uint8Array): FirstObject {
    const kept = input.slice();
    return new FirstObject(() => new Instance(module).call(operation, 0, kept));
  },
};
