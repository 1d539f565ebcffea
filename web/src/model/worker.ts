// The worker that holds one model.
import { modelCore } from '../core/model-core.js';
import { oneAtATime } from '../core/queue.js';
import { serve, type Task } from '../core/rpc.js';
import { FlashmoonError } from '../error.js';
import {
  inspect,
  type InspectRequest,
  load,
  type Loaded,
  type LoadEvent,
  type LoadRequest,
} from './load.js';
import type { SequenceOptions } from './types.js';
import { Writer, type WriteEvent, type WriterKind } from './writer.js';

let ids: Loaded['ids'];
let gpu: Loaded['gpu'];
const writers = new Map<number, Writer>();
const inTurn = oneAtATime();

const methods = {
  inspect: async (request: InspectRequest, task: Task<LoadEvent>) =>
    inspect(await modelCore(), request, task),

  async load(request: LoadRequest, task: Task<LoadEvent>) {
    const loaded = await load(await modelCore(), request, task);
    ({ ids, gpu } = loaded);
    return loaded.facts;
  },

  /** An export of the core that needs only the model, its tokenizer or its device. */
  call: async ({ name, request }: { name: string; request: object }) =>
    (await modelCore()).call(name, { ...request, ...ids }),

  async open({ kind, options }: { kind: WriterKind; options: SequenceOptions }) {
    const writer = new Writer(await modelCore(), ids.model, kind, options);
    writers.set(writer.facts.id, writer);
    return writer.facts;
  },

  write: ({ id, request }: { id: number; request: object }, task: Task<WriteEvent>) =>
    inTurn(async () => {
      const writer = writers.get(id);
      if (!writer) throw new FlashmoonError('disposed', 'the chat or sequence has been disposed');
      return writer.write(request, task);
    }),

  /** A reply that is being written keeps the cache until it ends. */
  close(id: number) {
    writers.get(id)?.dispose();
    writers.delete(id);
  },
};

export type ModelWorker = typeof methods;

serve(methods, () => gpu?.untilNothingIsPending());
