// The objects that stand for a worker's model, chats and sequences.
import type { Client, Listener } from '../core/rpc.js';
import { FlashmoonError } from '../error.js';
import { completer } from './completion.js';
import type { ModelFacts } from './load.js';
import { textStream } from './text-stream.js';
import type {
  Chat,
  ChatMessage,
  GenerateOptions,
  Generation,
  Model,
  Piece,
  PromptProgress,
  Reply,
  Sequence,
} from './types.js';
import { WaitingLine } from './waiting-line.js';
import type { ModelWorker } from './worker.js';

type Worker = Client<ModelWorker>;

/** A chat or a sequence in the core. */
interface Opened {
  id: number;
  context: number;
  canSwitchThinking: boolean;
  thoughtStart: string;
}

/** The tag that opens a chat's thoughts, which the command needs to save and load them. */
export const thoughtStarts = new WeakMap<Chat, string>();

/** A reply, and how it changed the conversation. */
interface Turn {
  reply: Reply;
  droppedFrom: number;
  added: ChatMessage[];
}

async function write<Result>(
  worker: Worker,
  [name, request]: [name: string, request: object],
  { onPrompt, logitBias, ...given }: GenerateOptions,
  { onEvent: onPiece, cancel }: Required<Listener<Piece>>,
): Promise<Result> {
  if (onPrompt && typeof onPrompt !== 'function') {
    throw new FlashmoonError('invalid', 'options.onPrompt must be a function');
  }
  const biases: [number | string, unknown][] =
    logitBias instanceof Map
      ? [...(logitBias as Map<number, number>)]
      : Object.entries(logitBias ?? {});
  const options = {
    ...given,
    seed: given.seed ?? Math.floor(Math.random() * Number.MAX_SAFE_INTEGER),
    onPrompt: onPrompt && true,
    logitBias: biases.map(([token, bias]) => ({ token: Number(token), bias })),
  };
  const onEvent = (event: Piece | PromptProgress): void =>
    'text' in event ? onPiece(event) : onPrompt?.(event);
  const call = { name, request: { ...request, options } };
  return worker.request('call', call, { onEvent, cancel }) as Promise<Result>;
}

/** Once the worker has gone there is nothing left to free. */
function release(worker: Worker, id: number): Promise<void> {
  return worker.request('release', id).catch(() => {});
}

function neverBegun(): Reply {
  const counts = { promptTokens: 0, reusedTokens: 0, draftedTokens: 0, acceptedTokens: 0 };
  const lists = { ids: [], logprobs: [], topLogprobs: [] };
  const times = { prefillSeconds: 0, decodeSeconds: 0 };
  return { ...lists, text: '', finishReason: 'cancelled', ...counts, ...times, droppedMessages: 0 };
}

function sequenceProxy(worker: Worker, { id, context }: Opened): Sequence {
  return {
    context,
    generate: (prompt, { signal, ...options } = {}) =>
      textStream(signal, (listener) =>
        write<Generation>(worker, ['generate', { sequence: id, prompt }], options, listener),
      ),
    dispose: () => release(worker, id),
  };
}

/** A framework's reactive proxy cannot be posted to a worker, but its fields can. */
function plain(messages: ChatMessage[]): ChatMessage[] {
  if (!Array.isArray(messages)) return messages;
  return Array.from(messages, (each) => each && { role: each.role, content: each.content });
}

function chatProxy(worker: Worker, { id, context, canSwitchThinking, thoughtStart }: Opened): Chat {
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
        const answer = async (): Promise<Reply> => {
          const sent = chat.messages;
          const messages = plain(sent);
          const request = { chat: id, text, thinking, keepUnanswered, messages };
          const turn = await write<Turn>(worker, ['send', request], options, listener);
          messages.splice(turn.droppedFrom, turn.reply.droppedMessages);
          if (chat.messages === sent) extend([...messages, ...turn.added]);
          return turn.reply;
        };
        const reply = await turns.join(listener.cancel, answer, leaveUnanswered);
        endedIn = origin();
        return reply ?? neverBegun();
      }),
    dispose: () => release(worker, id),
  };
  thoughtStarts.set(chat, thoughtStart);
  return chat;
}

export function modelProxy(worker: Worker, modelName: string, facts: ModelFacts): Model {
  const call = <Result>(name: string, request: object = {}): Promise<Result> =>
    worker.request('call', { name, request }) as Promise<Result>;
  return {
    ...facts,
    chat: async (options = {}) => chatProxy(worker, await call('new_chat', { options })),
    sequence: async (options = {}) =>
      sequenceProxy(worker, await call('new_sequence', { options })),
    chatCompletion: completer(worker, { modelName, isChat: true }) as Model['chatCompletion'],
    textCompletion: completer(worker, { modelName, isChat: false }) as Model['textCompletion'],
    tokenizer: {
      encode: (text, options = {}) => call('encode', { text, options }),
      decode: (ids, options = {}) => call('decode', { ids, options }),
      find: (token) => call('find_token', { token }),
    },
    memory: () => call('memory_in_use'),
    dispose: () => worker.close(new FlashmoonError('disposed', 'the model has been disposed')),
  };
}
