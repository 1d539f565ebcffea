import { modelCore } from '../core/model-core.js';
import { hasCode } from '../error.js';
import { thoughtStarts } from '../model/proxies.js';
import type { Chat, GenerateOptions, Model, Reply, SequenceOptions } from '../model/types.js';
import { interruptibly, note, printReply, showReading } from './terminal.js';
import * as files from './text-files.js';

type Load = (signal?: AbortSignal) => Promise<Model>;

/** What `interpret_line` of web/bindings/conversation.cpp makes of a line. */
interface LineEffect {
  note: string;
  message?: string;
  quits: boolean;
  isRetry: boolean;
  chat: Pick<Chat, 'messages' | 'thinking'>;
  options: GenerateOptions;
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

  /** Obeys a slash command, or answers a message. False if it asks to leave. */
  async respond(line: string): Promise<boolean> {
    const { chat, options, model } = this;
    const core = await modelCore();
    const known = { defaults: model.defaultSampling, thoughtStart: thoughtStarts.get(chat), files };
    const effect = core.callSync<LineEffect>('interpret_line', { line, chat, options, ...known });
    const { message, isRetry } = effect;
    const before = chat.messages;
    Object.assign(chat, effect.chat);
    Object.assign(options, effect.options);
    if (effect.note) note(effect.note);
    if (message === undefined) return !effect.quits;

    let reply: Reply | undefined;
    try {
      reply = await interruptibly((signal) => this.#answer(message, signal));
    } finally {
      if (isRetry && (!reply || reply.finishReason === 'cancelled')) this.chat.messages = before;
    }
    note(core.callSync<string>('summarise_reply', { ...reply, isRetry }));
    return true;
  }

  /** If the device is lost, it answers once more on a new one. */
  async #answer(text: string, signal: AbortSignal): Promise<Reply> {
    try {
      return await this.#answerOnce(text, signal);
    } catch (error) {
      if (!hasCode(error, 'device-lost')) throw error;
      note(`Warning: ${error.message}\nLoading the model again; the conversation is kept.`);
      this.#deviceLost = true;
      return this.#answerOnce(text, signal);
    }
  }

  async #answerOnce(text: string, signal: AbortSignal): Promise<Reply> {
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
    return stream.result;
  }

  async #reload(signal: AbortSignal): Promise<void> {
    const { messages, thinking } = this.chat;
    await this.model.dispose();
    this.model = await this.load(signal);
    this.chat = Object.assign(await this.model.chat(this.cache), { messages, thinking });
    this.#deviceLost = false;
  }
}
