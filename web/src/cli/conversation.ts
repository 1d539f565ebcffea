import { hasCode } from '../error.js';
import type { Chat, GenerateOptions, Model, Reply, SequenceOptions } from '../model/types.js';
import { note, printReply, showReading } from './terminal.js';

type Load = (signal?: AbortSignal) => Promise<Model>;

const ENDINGS: Record<Reply['finishReason'], string> = {
  stop: '',
  length: '; cut short by the token limit (/max)',
  context: '; cut short because the context is full',
  cancelled: '; stopped',
};

function rate(tokens: number, seconds: number): string {
  return tokens > 0 && seconds > 0 ? ` at ${(tokens / seconds).toFixed(1)} tokens/s` : '';
}

function summarise(reply: Reply): void {
  if (reply.ids.length === 0) return note('[no reply, so the message is forgotten; stopped]');
  if (reply.droppedMessages > 0) {
    note(`The context is full, so the oldest ${reply.droppedMessages} messages were dropped.`);
  }
  const fresh = reply.promptTokens - reply.reusedTokens;
  const written = `${reply.ids.length} tokens${rate(reply.ids.length - 1, reply.decodeSeconds)}`;
  const read = `${fresh} read${rate(fresh, reply.prefillSeconds)}`;
  note(`[${written}; ${read}${ENDINGS[reply.finishReason]}]`);
}

/** A chat that prints its replies, and outlives its device. */
export class Conversation {
  options: GenerateOptions = {};
  /** Stays true if a reload fails, so that the next message tries again. */
  #deviceLost = false;

  private constructor(
    private readonly load: Load,
    private readonly cache: SequenceOptions,
    public model: Model,
    public chat: Chat,
  ) {}

  static async start(load: Load, cache: SequenceOptions): Promise<Conversation> {
    const model = await load();
    return new Conversation(load, cache, model, await model.chat(cache));
  }

  /** An empty text removes the system message. */
  setSystem(text: string): void {
    const turns = this.chat.messages.filter(({ role }) => role !== 'system');
    this.chat.messages = text ? [{ role: 'system', content: text }, ...turns] : turns;
  }

  /** If the device is lost, it answers once more on a new one. */
  async answer(text: string, signal: AbortSignal): Promise<void> {
    try {
      await this.#answerOnce(text, signal);
    } catch (error) {
      if (!hasCode(error, 'device-lost')) throw error;
      note(`Warning: ${error.message}\nLoading the model again; the conversation is kept.`);
      this.#deviceLost = true;
      await this.#answerOnce(text, signal);
    }
  }

  async #answerOnce(text: string, signal: AbortSignal): Promise<void> {
    if (this.#deviceLost) await this.#reload(signal);
    this.chat.keepUnanswered = false;
    const stream = this.chat.send(text, { ...this.options, signal, onPrompt: showReading });
    let begun = false;
    try {
      for await (const piece of stream) {
        printReply(piece.text, piece.thinking);
        begun = true;
      }
    } catch (error) {
      if (begun) printReply('\n');
      throw error;
    }
    printReply('\n');
    summarise(await stream.result);
  }

  async #reload(signal: AbortSignal): Promise<void> {
    const { messages, thinking } = this.chat;
    await this.model.dispose();
    this.model = await this.load(signal);
    this.chat = Object.assign(await this.model.chat(this.cache), { messages, thinking });
    this.#deviceLost = false;
  }
}
