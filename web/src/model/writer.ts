// A chat or a sequence in the core, with its KV cache. For a worker.
import type { Core } from '../core/core.js';
import type { Task } from '../core/rpc.js';
import { hasCode } from '../error.js';
import type { Piece, PromptProgress, SequenceOptions } from './types.js';

export interface WriterFacts {
  /** Names it for as long as it lives. */
  id: number;
  context: number;
  canSwitchThinking: boolean;
}

export type WriteEvent = Piece | PromptProgress;

const WRITE = { chat: 'send', sequence: 'generate' };

export type WriterKind = keyof typeof WRITE;

export class Writer {
  readonly facts: WriterFacts;
  /** The core's number for the cache. A failure leaves none, and the next reply starts another. */
  private id?: number;

  constructor(
    private readonly core: Core,
    private readonly model: number,
    private readonly kind: WriterKind,
    private readonly options: SequenceOptions,
  ) {
    this.facts = this.create();
    this.id = this.facts.id;
  }

  async write(request: object, host: Task<WriteEvent>): Promise<unknown> {
    const { core, model, kind } = this;
    this.id ??= this.create().id;
    try {
      return await core.call(WRITE[kind], { ...request, model, [kind]: this.id, host });
    } catch (error) {
      // WebGPU reports these late, when the cache already counts the work that failed.
      if (hasCode(error, 'gpu', 'memory')) this.dispose();
      throw error;
    }
  }

  dispose(): void {
    if (this.id !== undefined) this.core.release(this.id);
    this.id = undefined;
  }

  private create(): WriterFacts {
    return this.core.callSync(`new_${this.kind}`, { model: this.model, options: this.options });
  }
}
