// Requests to a worker, which may report events and be cancelled on their way to a result.
import { FlashmoonError, errorFrom, messageOf, type ErrorFields } from '../error.js';
import { closingBeforeExit } from './deno-exit.js';
import { listen, spawn, type Child, type WorkerScript } from './workers.js';

/** A request, as the worker sees it. */
export interface Task<Event = never> {
  emit(event: Event): void;
  cancelled: boolean;
}

type Methods = Record<string, (request: never, task: never) => unknown>;
type EventOf<Method> = Method extends (request: never, task: Task<infer Event>) => unknown
  ? Event
  : never;

interface Request {
  id: number;
  /** Absent where an earlier request is only being cancelled. */
  method?: string;
  request?: unknown;
  cancelled: boolean;
}

type Answer = { id: number } & (
  { event: unknown } | { result: unknown } | { error: ErrorFields | { message: string } }
);

/** Makes this worker answer a Client, whose process may exit as soon as it has its last answer. */
export function serve(methods: Methods, beforeLastAnswer?: () => Promise<void> | undefined): void {
  const tasks = new Map<number, Task<unknown>>();
  listen(({ id, method, request, cancelled }: Request, parent) => {
    if (method === undefined) return void Object.assign(tasks.get(id) ?? {}, { cancelled });
    const task: Task<unknown> = { emit: (event) => parent.post({ id, event }), cancelled };
    tasks.set(id, task);
    new Promise((resolve) => resolve(methods[method](request as never, task as never)))
      .finally(() => (tasks.delete(id) && tasks.size === 0 ? beforeLastAnswer?.() : undefined))
      .then((result) => parent.post({ id, result }))
      .catch((error) => {
        const known = error instanceof FlashmoonError && { ...error };
        parent.post({ id, error: { ...known, message: messageOf(error) } });
      });
  });
}

export interface Listener<Event> {
  /** If it throws, so does the request, and the task is cancelled. */
  onEvent?: (event: Event) => void;
  /** Sets the task's `cancelled`. It is the task that decides how to end. */
  cancel?: AbortSignal;
}

interface Pending extends Listener<never> {
  resolve(result: never): void;
  reject(error: unknown): void;
}

export class Client<Api extends Methods> {
  private worker!: Child;
  private readonly pending = new Map<number, Pending>();
  private lastId = 0;
  private closed?: { reason: unknown; terminated: Promise<void> };

  static async start<Api extends Methods>(
    script: WorkerScript,
    { mayOpenGpu = false } = {},
  ): Promise<Client<Api>> {
    const client = new Client<Api>();
    client.worker = await spawn(
      script,
      (answer: Answer) => client.receive(answer),
      (error) => void client.close(error),
    );
    if (mayOpenGpu) client.worker = closingBeforeExit(client.worker);
    return client;
  }

  async request<Name extends keyof Api & string>(
    method: Name,
    request: Parameters<Api[Name]>[0],
    { onEvent, cancel }: Listener<EventOf<Api[Name]>> = {},
  ): Promise<Awaited<ReturnType<Api[Name]>>> {
    if (this.closed) throw this.closed.reason;
    const id = ++this.lastId;
    this.post({ id, method, request, cancelled: cancel?.aborted ?? false });
    const onCancel = (): void => this.post({ id, cancelled: true });
    cancel?.addEventListener('abort', onCancel);
    this.worker.holdProcess(true);
    try {
      return await new Promise<never>((resolve, reject) =>
        this.pending.set(id, { onEvent, resolve, reject }),
      );
    } finally {
      cancel?.removeEventListener('abort', onCancel);
      this.pending.delete(id);
      if (this.pending.size === 0 && !this.closed) this.worker.holdProcess(false);
    }
  }

  /** Ends the worker. Requests, those under way and all later ones, are rejected with `reason`. */
  close(reason?: unknown): Promise<void> {
    if (!this.closed) {
      this.worker.holdProcess(true);
      this.closed = { reason, terminated: this.worker.terminate() };
      for (const pending of this.pending.values()) pending.reject(reason);
      this.pending.clear();
    }
    return this.closed.terminated;
  }

  /** Closes with the signal's reason, should it come before the work is done. */
  async unlessAborted<Result>(
    signal: AbortSignal | undefined,
    work: () => Promise<Result>,
  ): Promise<Result> {
    const abort = (): void => void this.close(signal?.reason);
    if (signal?.aborted) abort();
    signal?.addEventListener('abort', abort);
    return work().finally(() => signal?.removeEventListener('abort', abort));
  }

  private post(request: Request): void {
    try {
      this.worker.post(request);
    } catch (error) {
      throw new FlashmoonError('invalid', `an argument is not plain data: ${messageOf(error)}`);
    }
  }

  private receive(answer: Answer): void {
    const pending = this.pending.get(answer.id);
    if ('result' in answer) return pending?.resolve(answer.result as never);
    if ('error' in answer) {
      const { error } = answer;
      return pending?.reject('code' in error ? errorFrom(error) : new Error(error.message));
    }
    try {
      pending?.onEvent?.(answer.event as never);
    } catch (error) {
      this.post({ id: answer.id, cancelled: true });
      pending?.reject(error);
    }
  }
}
