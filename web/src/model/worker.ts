// The worker that holds one model.
import { modelCore } from '../core/model-core.js';
import { serve, type Task } from '../core/rpc.js';
import {
  inspect,
  type InspectRequest,
  load,
  type Loaded,
  type LoadEvent,
  type LoadRequest,
  pull,
} from './load.js';
import type { Piece, PromptProgress } from './types.js';

let ids: Loaded['ids'];
let gpu: Loaded['gpu'];

const methods = {
  inspect: async (request: InspectRequest, task: Task<LoadEvent>) =>
    inspect(await modelCore(), request, task),

  pull: async (request: InspectRequest, task: Task<LoadEvent>) =>
    pull(await modelCore(), request, task),

  async load(request: LoadRequest, task: Task<LoadEvent>) {
    const loaded = await load(await modelCore(), request, task);
    ({ ids, gpu } = loaded);
    return loaded.facts;
  },

  /** An export of the core, which also gets the model, its tokenizer and its device. */
  call: async (
    { name, request }: { name: string; request: object },
    host: Task<Piece | PromptProgress>,
  ) => (await modelCore()).call(name, { ...request, ...ids, host }),

  /** Its events are lists of chunks, in JSON. The first says that the request is accepted. */
  complete: async (request: object, host: Task<string[]>) =>
    (await modelCore()).call<string | undefined>('complete', { ...request, ...ids, host }),

  /** A reply that is being written keeps its chat or sequence until it ends. */
  release: async (id: number) => (await modelCore()).release(id),
};

export type ModelWorker = typeof methods;

serve(methods, () => gpu?.untilNothingIsPending());
