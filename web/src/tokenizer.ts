// flashmoon/tokenizer: BPE, with the ids that Hugging Face's tokenizers gives.
import type { Core } from './core/core.js';
import { modelCore } from './core/model-core.js';

export { FlashmoonError, type ErrorCode } from './error.js';

export interface EncodeOptions {
  /** Applies the file's post-processor, which may add a BOS. The default is true. */
  addSpecialTokens?: boolean;
}

export interface DecodeOptions {
  /** The default is true. */
  skipSpecialTokens?: boolean;
}

/** No piece splits a character, and the pieces join to what `decode` gives. */
export interface StreamDecoder {
  /** The text that this token completes, which may be none. */
  push(id: number): string;
  /** U+FFFD if a character was left unfinished. The decoder is then ready for another text. */
  finish(): string;
}

/** Frees what the core keeps for an object that has been collected. */
const collected = new FinalizationRegistry(([core, id]: [Core, number]) => core.release(id));

export class Tokenizer {
  private constructor(
    private readonly core: Core,
    private readonly id: number,
  ) {
    collected.register(this, [core, id]);
  }

  /** Takes the text of a tokenizer.json. An option that is not implemented is an error. */
  static async create(json: string): Promise<Tokenizer> {
    const core = await modelCore();
    return new Tokenizer(core, core.callSync('new_tokenizer', { json }));
  }

  /** Special tokens written in the text are always recognised. A lone surrogate is U+FFFD. */
  encode(text: string, options: EncodeOptions = {}): number[] {
    return this.core.callSync('encode', { tokenizer: this.id, text, options });
  }

  /** Bytes that form no character become U+FFFD. An id that has no token gives no text. */
  decode(ids: ArrayLike<number>, options: DecodeOptions = {}): string {
    return this.core.callSync('decode', { tokenizer: this.id, ids, options });
  }

  /** The id of a token, spelt as in the file: `<|im_end|>`, `Ġthe`. */
  find(token: string): number | undefined {
    return this.core.callSync('find_token', { tokenizer: this.id, token });
  }

  streamDecoder(options: DecodeOptions = {}): StreamDecoder {
    const { core } = this;
    const kept = { id: core.callSync<number>('new_decoder', { tokenizer: this.id, options }) };
    collected.register(kept, [core, kept.id]);
    return {
      push: (id) => core.callSync('push_token', { decoder: kept.id, id }),
      finish: () => core.callSync('finish_decoding', { decoder: kept.id }),
    };
  }

  /** Frees the vocabulary now, rather than when this object is collected. */
  dispose(): void {
    this.core.release(this.id);
  }
}
