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
import type { ModelWorker } from './worker.js';
import type { WriterFacts } from './writer.js';

type Worker = Client<ModelWorker>;

function write<Result>(
  worker: Worker,
  id: number,
  request: object,
  options: GenerateOptions,
  listener: Listener<Piece>,
): Promise<Result> {
  const seed = options.seed ?? Math.floor(Math.random() * Number.MAX_SAFE_INTEGER);
  const whole = { ...request, options: { ...options, seed } };
  return worker.request('write', { id, request: whole }, listener) as Promise<Result>;
}

/** Once the worker has gone there is nothing left to free. */
function close(worker: Worker, id: number): Promise<void> {
  return worker.request('close', id).catch(() => {});
}

function sequenceProxy(worker: Worker, { id, context }: WriterFacts): Sequence {
  return {
    context,
    generate: (prompt, { signal, ...options } = {}) =>
      textStream(signal, (listener) =>
        write<Generation>(worker, id, { prompt }, options, listener),
      ),
    dispose: () => close(worker, id),
  };
}

/** A framework's reactive proxy cannot be posted to a worker, but its fields can. */
function plain(messages: ChatMessage[]): unknown {
  if (!Array.isArray(messages)) return messages;
  return Array.from(messages, (each) => each && { role: each.role, content: each.content });
}

function chatProxy(worker: Worker, { id, context, canSwitchThinking }: WriterFacts): Chat {
  /** The latest reply, until it has ended. The next message must follow it in `messages`. */
  let busy: Promise<unknown> | undefined;

  const chat: Chat = {
    messages: [],
    thinking: undefined,
    canSwitchThinking,
    context,
    send: (text, { signal, ...options } = {}) =>
      textStream(signal, (listener) => {
        const { thinking } = chat;
        const answer = async (): Promise<Reply> => {
          const sent = chat.messages;
          const request = { text, thinking, messages: plain(sent) };
          type Outcome = { reply: Reply; messages: ChatMessage[] };
          const { reply, messages } = await write<Outcome>(worker, id, request, options, listener);
          if (chat.messages === sent) chat.messages = messages;
          return reply;
        };
        const reply: Promise<Reply> = (busy?.then(answer, answer) ?? answer()).finally(() => {
          if (busy === reply) busy = undefined;
        });
        return (busy = reply);
      }),
    dispose: () => close(worker, id),
  };
  return chat;
}

export function modelProxy(worker: Worker, facts: ModelFacts): Model {
  const call = <Result>(name: string, request: object = {}): Promise<Result> =>
    worker.request('call', { name, request }) as Promise<Result>;
  return {
    ...facts,
    chat: async (options = {}) =>
      chatProxy(worker, await worker.request('open', { kind: 'chat', options })),
    sequence: async (options = {}) =>
      sequenceProxy(worker, await worker.request('open', { kind: 'sequence', options })),
    tokenizer: {
      encode: (text, options = {}) => call('encode', { text, options }),
      decode: (ids, options = {}) => call('decode', { ids, options }),
      find: (token) => call('find_token', { token }),
    },
    memory: () => call('memory_in_use'),
    dispose: () => worker.close(new FlashmoonError('disposed', 'the model has been disposed')),
  };
}
