// What C++ asks of its host, through js::services().
import { FlashmoonError, messageOf, type ErrorCode } from '../error.js';
import { countCores } from './cores.js';
import { sharesMemory } from './host.js';
import { threadServices } from './threads.js';

/** Each thread is a worker with a heap of its own, so more than this must be asked for. */
const MAX_DEFAULT_THREADS = 16;
const DENO_TIMER_INTERVAL_MS = 100;

/** Anchored where a model's files use the same word, since their keys must stay as they are. */
const SNAKE_CASE_NAMES = [
  /\b(window_(left|right)|(q|kv)_(lengths|offsets)|block_(rows|cols)|page_table|alibi_slopes)\b/g,
  /\b([kv]_(scales|cache)|cache_rows|key_norm|reply_start)\b/g,
  /^(merge_attention|append_kv|rms_norm|silu_multiply)\b/,
  /^(top_(k|p|logprobs)|min_p|(repetition|presence|frequency)_penalty|logit_bias|max_tokens)\b/,
];

/** The core's messages name options as C++ spells them. */
function makeError(code: ErrorCode, message: string): FlashmoonError {
  const camelCase = (name: string): string => name.replace(/_./g, (pair) => pair[1].toUpperCase());
  const respelt = SNAKE_CASE_NAMES.reduce((text, names) => text.replace(names, camelCase), message);
  return new FlashmoonError(code, respelt);
}

function classOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice('[object '.length, -1);
}

/** For the end of "must be ..., not ...". */
function describe(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(value.slice(0, 40));
  if (typeof value === 'bigint') return `the BigInt ${value}`;
  if (!(value instanceof Object)) return String(value);
  return `${/^[AEIO]/.test(classOf(value)) ? 'an' : 'a'} ${classOf(value)}`;
}

function newArray(type: string, length: number): unknown {
  try {
    return new (Reflect.get(globalThis, type) as new (length: number) => unknown)(length);
  } catch (error) {
    const cause = messageOf(error);
    throw new FlashmoonError('memory', `out of memory for a ${type} of ${length}: ${cause}`);
  }
}

let lastTimerAt = 0;

/** Lets waiting messages in. Timers would too, but they are delayed. */
function nextTurn(): Promise<void> {
  // Deno serves 64 of a channel's messages before one of the worker's, so it needs a timer at times.
  if ('Deno' in globalThis && performance.now() - lastTimerAt > DENO_TIMER_INTERVAL_MS) {
    lastTimerAt = performance.now();
    return new Promise((resolve) => setTimeout(resolve));
  }
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(null);
  });
}

export async function createServices(
  module: WebAssembly.Module,
  memory: WebAssembly.Memory,
): Promise<object> {
  return {
    ...threadServices(module, memory),
    sharesMemory,
    cores: Math.min(await countCores(), MAX_DEFAULT_THREADS),
    nextTurn,
    makeError,
    invalid: (message: string) => new FlashmoonError('invalid', message),
    keysOf: Object.keys,
    classOf,
    describe,
    isGpuBuffer: (value: Partial<GPUBuffer>) => typeof value.mapAsync === 'function',
    newArray,
  };
}
