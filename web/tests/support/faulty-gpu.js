// Makes Dawn fail on cue, in this thread and in the workers of models. It also passes for a discrete
// GPU, so that `auto` takes it and the runner queues steps ahead.
//
// As `node --import`, it takes its cue from the environment: GPU_FAULT='loss 20'.
import { syncBuiltinESMExports } from 'node:module';
import threads from 'node:worker_threads';
import { globals } from 'webgpu';

const KEY = 'faulty-gpu';
const SLOTS = { allocation: 0, loss: 1, liveBuffers: 2 };
const shared = threads.getEnvironmentData(KEY) ?? new Int32Array(new SharedArrayBuffer(12));

/**
 * Of the allocations from now on, the `nth` fails; or of the submits, the `nth` loses the device.
 * Gives a function that calls this off, and tells how many there have been.
 */
export function strike(fault, nth = 2 ** 30) {
  Atomics.store(shared, SLOTS[fault], nth);
  return () => nth - Atomics.exchange(shared, SLOTS[fault], 0);
}

/** Those that have been made and not destroyed. */
export const liveBuffers = () => Atomics.load(shared, SLOTS.liveBuffers);

const isDue = (fault) => Atomics.sub(shared, SLOTS[fault], 1) === 1;

function wrap(object, name, wrapper) {
  const original = object[name];
  object[name] = function (...args) {
    return wrapper.call(this, original.bind(this), ...args);
  };
}

const withProperty = (object, name, value) => Object.defineProperty(object, name, { value });
const DISCRETE = { vendor: 'nvidia', device: 'stand-in' };

function breakDevice(device) {
  /** For each open error scope, the error that it will report in place of its own. */
  const scopes = [];
  wrap(device, 'pushErrorScope', (push, filter) => (scopes.push({ filter }), push(filter)));
  wrap(device, 'popErrorScope', (pop) => {
    const { error } = scopes.pop();
    return pop().then((own) => error ?? own);
  });
  wrap(device, 'createBuffer', (create, descriptor) => {
    Atomics.add(shared, SLOTS.liveBuffers, 1);
    if (!isDue('allocation')) return create(descriptor);
    // As the specification has it: an invalid buffer now, and the error later.
    scopes.findLast(({ filter }) => filter === 'out-of-memory').error = { message: 'injected' };
    device.pushErrorScope('validation');
    const invalid = create({ ...descriptor, usage: 0 });
    device.popErrorScope();
    return invalid;
  });
  const { queue } = device;
  wrap(queue, 'submit', (submit, commands) =>
    isDue('loss') ? device.destroy() : submit(commands),
  );
  return withProperty(withProperty(device, 'queue', queue), 'adapterInfo', DISCRETE);
}

wrap(globals.GPU.prototype, 'requestAdapter', async (request, options) => {
  const adapter = await request(options);
  wrap(adapter, 'requestDevice', async (open, descriptor) => breakDevice(await open(descriptor)));
  return withProperty(adapter, 'info', DISCRETE);
});

wrap(globals.GPUBuffer.prototype, 'destroy', (destroy) => {
  Atomics.sub(shared, SLOTS.liveBuffers, 1);
  destroy();
});

if (threads.isMainThread) {
  threads.setEnvironmentData(KEY, shared);
  threads.Worker = class extends threads.Worker {
    constructor(source, options) {
      const broken = `import(${JSON.stringify(import.meta.url)}).then(() => ${source})`;
      super(source.includes('model/worker.js') ? broken : source, options);
    }
  };
  syncBuiltinESMExports();
  const [fault, nth] = process.env.GPU_FAULT?.split(' ') ?? [];
  if (fault) strike(fault, Number(nth));
}
