// The objects that stand for a worker's model, chats and sequences.
import type { Client, Listener } from '../core/rpc.js';
import { FlashmoonError } from '../error.js';
import type { ModelFacts } from './load.js';
import { textStream } from './text-stream.js';
import type {
  Chat,
  ChatMessage,
  GenerateOptions,
  Generation,
  Model,
  Piece,
  Reply,
  Sequence,
} from './types.js';
import { WaitingLine } from './waiting-line.js';
import type { ModelWorker } from './worker.js';
import type { WriteEvent, WriterFacts } from './writer.js';

type Worker = Client<ModelWorker>;

/** A worker's chats and sequences, whose replies it writes one after another. */
class Writers {
  /** Mirrors the worker's own queue, since a worker that is computing hears no message. */
  private readonly line = new WaitingLine();

  constructor(private readonly worker: Worker) {}

  /** Undefined if it was cancelled while it waited for another reply. */
  async write<Result>(
    id: number,
    request: object,
    { onPrompt, ...options }: GenerateOptions,
    { onEvent: onPiece, cancel }: Required<Listener<Piece>>,
  ): Promise<Result | undefined> {
    if (onPrompt && typeof onPrompt !== 'function') {
      throw new FlashmoonError('invalid', 'options.onPrompt must be a function');
    }
    const seed = options.seed ?? Math.floor(Math.random() * Number.MAX_SAFE_INTEGER);
    const whole = { ...request, options: { ...options, seed, onPrompt: onPrompt && true } };
    const onEvent = (event: WriteEvent): void =>
      'text' in event ? onPiece(event) : onPrompt?.(event);
    const result = this.worker.request('write', { id, request: whole }, { onEvent, cancel });
    // Nobody awaits it while it waits, nor ever if it gives up.
    result.catch(() => {});
    return this.line.join(cancel, () => result as Promise<Result>);
  }

  /** Once the worker has gone there is nothing left to free. */
  close(id: number): Promise<void> {
    return this.worker.request('close', id).catch(() => {});
  }
}

function neverBegun(): Generation {
  return {
    ids: [],
    logprobs: [],
    text: '',
    finishReason: 'cancelled',
    promptTokens: 0,
    reusedTokens: 0,
    prefillSeconds: 0,
    decodeSeconds: 0,
  };
}

function sequenceProxy(writers: Writers, { id, context }: WriterFacts): Sequence {
  return {
    context,
    generate: (prompt, { signal, ...options } = {}) =>
      textStream(
        signal,
        async (listener) =>
          (await writers.write<Generation>(id, { prompt }, options, listener)) ?? neverBegun(),
      ),
    dispose: () => writers.close(id),
  };
}

/** A framework's reactive proxy cannot be posted to a worker, but its fields can. */
function plain(messages: ChatMessage[]): unknown {
  if (!Array.isArray(messages)) return messages;
  return Array.from(messages, (each) => each && { role: each.role, content: each.content });
}

function chatProxy(writers: Writers, { id, context, canSwitchThinking }: WriterFacts): Chat {
  /** Each message must follow the reply before it in `messages`. */
  const turns = new WaitingLine();
  /** The array that a caller gave to `messages`, for each that has grown from it. */
  const origins = new WeakMap<ChatMessage[], ChatMessage[]>();
  const origin = (): ChatMessage[] => origins.get(chat.messages) ?? chat.messages;
  const extend = (messages: ChatMessage[]): void => {
    origins.set(messages, origin());
    chat.messages = messages;
  };

  const chat: Chat = {
    messages: [],
    thinking: undefined,
    keepUnanswered: true,
    canSwitchThinking,
    context,
    send: (text, { signal, ...options } = {}) =>
      textStream(signal, async (listener) => {
        const { thinking, keepUnanswered } = chat;
        // A message that gave up waiting is added in its turn, unless the caller has moved on.
        let endedIn: ChatMessage[] | undefined = undefined;
        const leaveUnanswered = (): void => {
          if (!keepUnanswered || (endedIn && endedIn !== origin())) return;
          const turn = [
            { role: 'user', content: text },
            { role: 'assistant', content: '' },
          ];
          extend([chat.messages, turn].flat());
        };
        const answer = async (): Promise<Reply | undefined> => {
          const sent = chat.messages;
          const request = { text, thinking, keepUnanswered, messages: plain(sent) };
          type Outcome = { reply: Reply; messages: ChatMessage[] };
          const outcome = await writers.write<Outcome>(id, request, options, listener);
          if (chat.messages === sent) {
            if (outcome) extend(outcome.messages);
            else leaveUnanswered();
          }
          return outcome?.reply;
        };
        const reply = await turns.join(listener.cancel, answer, leaveUnanswered);
        endedIn = origin();
        return reply ?? { ...neverBegun(), droppedMessages: 0 };
      }),
    dispose: () => writers.close(id),
  };
  return chat;
}

export function modelProxy(worker: Worker, facts: ModelFacts): Model {
  const call = <Result>(name: string, request: object = {}): Promise<Result> =>
    worker.request('call', { name, request }) as Promise<Result>;
  const writers = new Writers(worker);
  return {
    ...facts,
    chat: async (options = {}) =>
      chatProxy(writers, await worker.request('open', { kind: 'chat', options })),
    sequence: async (options = {}) =>
      sequenceProxy(writers, await worker.request('open', { kind: 'sequence', options })),
    tokenizer: {
      encode: (text, options = {}) => call('encode', { text, options }),
      decode: (ids, options = {}) => call('decode', { ids, options }),
      find: (token) => call('find_token', { token }),
    },
    memory: () => call('memory_in_use'),
    dispose: () => worker.close(new FlashmoonError('disposed', 'the model has been disposed')),
  };
}
