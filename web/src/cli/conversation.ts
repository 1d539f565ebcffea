import { modelCore } from '../core/model-core.js';
import { hasCode } from '../error.js';
import type { Chat, GenerateOptions, Model, SequenceOptions } from '../model/types.js';
import { interruptibly, note, printReply, showReading } from './terminal.js';

type Load = (signal?: AbortSignal) => Promise<Model>;

/** What `interpret_line` of web/bindings/conversation.cpp makes of a line. */
interface LineEffect {
  note: string;
  message?: string;
  quits: boolean;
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
    const request = { line, chat, options, defaults: model.defaultSampling };
    const { message, ...effect } = (await modelCore()).callSync<LineEffect>(
      'interpret_line',
      request,
    );
    Object.assign(chat, effect.chat);
    Object.assign(options, effect.options);
    if (effect.note) note(effect.note);
    if (message !== undefined) await interruptibly((signal) => this.#answer(message, signal));
    return !effect.quits;
  }

  /** If the device is lost, it answers once more on a new one. */
  async #answer(text: string, signal: AbortSignal): Promise<void> {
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
    note((await modelCore()).callSync<string>('summarise_reply', await stream.result));
  }

  async #reload(signal: AbortSignal): Promise<void> {
    const { messages, thinking } = this.chat;
    await this.model.dispose();
    this.model = await this.load(signal);
    this.chat = Object.assign(await this.model.chat(this.cache), { messages, thinking });
    this.#deviceLost = false;
  }
}
