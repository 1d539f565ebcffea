// Workers, alike in browsers, Node and Deno.
import { FlashmoonError, messageOf } from '../error.js';
import { builtin, hasNodeApi } from './host.js';

export interface Port {
  post(message: unknown): void;
}

export interface Child extends Port {
  /** Whether the worker keeps a process from ending. At first it does. */
  holdProcess(holds: boolean): void;
  terminate(): Promise<void>;
}

export interface WorkerScript {
  /** From the package's `dist` folder, for Node and Deno. */
  path: string;
  /** Bundlers find a worker only where `new Worker(new URL(...))` is spelt out. */
  inBrowser(): Worker;
}

/** A worker's first message. Deno drops what is posted to one that is not listening yet. */
const LISTENING = 'listening';

type Handlers = [onMessage: (message: unknown) => void, onFailure: (reason: string) => void];

function spawnInBrowser(script: WorkerScript, ...[onMessage, onFailure]: Handlers): Child {
  const worker = script.inBrowser();
  worker.onmessage = ({ data }) => onMessage(data);
  worker.onerror = (event) => {
    event.preventDefault();
    onFailure(event.message ?? `${script.path} did not load`);
  };
  return {
    post: (message) => worker.postMessage(message),
    holdProcess: () => {},
    terminate: () => Promise.resolve(worker.terminate()),
  };
}

async function spawnInNode(
  script: WorkerScript,
  ...[onMessage, onFailure]: Handlers
): Promise<Child> {
  const { Worker } = await builtin('node:worker_threads');
  const here = import.meta.url;
  // A worker inherits Node's flags, and `--input-type` allows it no file to start from.
  const source = `import(${JSON.stringify(new URL(`../${script.path}`, here))})`;
  const worker = new Worker(source, { eval: true });
  worker.on('message', onMessage).on('error', (error) => onFailure(error.message));
  worker.on('exit', (status) => onFailure(`it ended with status ${status}`));
  return {
    post: (message) => worker.postMessage(message),
    holdProcess: (holds) => (holds ? worker.ref() : worker.unref()),
    terminate: async () => void (await worker.terminate()),
  };
}

/** Gives the worker once it listens. */
export function spawn<Message>(
  script: WorkerScript,
  onMessage: (message: Message) => void,
  onFailure: (error: Error) => void,
): Promise<Child> {
  return new Promise((resolve, reject) => {
    let isListening = false;
    const fail = (reason: string): void => {
      const error = new FlashmoonError('setup', `flashmoon's worker failed: ${reason}`);
      (isListening ? onFailure : reject)(error);
    };
    const receive = (message: unknown): void => {
      if (isListening) return onMessage(message as Message);
      isListening = true;
      resolve(child);
    };
    const start = hasNodeApi ? spawnInNode : spawnInBrowser;
    const child = new Promise<Child>((resolve) => resolve(start(script, receive, fail)));
    child.catch((error) => fail(messageOf(error)));
  });
}

/** The other end, for a worker to call as it starts. */
export function listen<Message>(onMessage: (message: Message, parent: Port) => void): void {
  if (!hasNodeApi) {
    const parent: Port = { post: (message) => postMessage(message) };
    addEventListener('message', ({ data }) => onMessage(data as Message, parent));
    return parent.post(LISTENING);
  }
  void builtin('node:worker_threads').then(({ parentPort }) => {
    const parent: Port = { post: (message) => parentPort?.postMessage(message) };
    parentPort?.on('message', (message: Message) => onMessage(message, parent));
    parent.post(LISTENING);
  });
}
