// WebGPU reports errors late. This collects ours, and throws them at the next wait.
import { FlashmoonError, messageOf } from '../error.js';

/** How long a failed wait may precede the news that the device is lost. */
const LOSS_NEWS_MS = 200;

export function lossError({ message, reason }: GPUDeviceLostInfo): FlashmoonError {
  return new FlashmoonError('device-lost', `the GPU was lost: ${message || reason}`);
}

export class Faults {
  private loss?: FlashmoonError;
  private firstError?: FlashmoonError;
  private scopesPopped: Promise<unknown> = Promise.resolve();
  private readonly lost: Promise<void>;

  constructor(private readonly device: GPUDevice) {
    this.lost = device.lost.then((info) => {
      this.loss = lossError(info);
    });
  }

  /** A scope spans one synchronous action, so it never takes an error of the device's owner. */
  watch<Result>(
    filter: GPUErrorFilter,
    what: string,
    action: () => Result,
    onError?: () => void,
  ): Result {
    if (this.loss) throw this.loss;
    this.device.pushErrorScope(filter);
    try {
      return action();
    } finally {
      const popped = this.device.popErrorScope().then(
        (error) => {
          if (!error) return;
          this.note(filter, what, error);
          onError?.();
        },
        () => {},
      );
      this.scopesPopped = this.scopesPopped.then(() => popped);
    }
  }

  /** Waits for every scope's outcome, and keeps any error for `settle`. */
  heard(): Promise<unknown> {
    return this.scopesPopped;
  }

  /** Waits for the work, and throws whatever has gone wrong since the last wait. */
  async settle(work: Promise<unknown>): Promise<void> {
    const scopesPopped = this.scopesPopped;
    let failure: FlashmoonError | undefined;
    try {
      await work;
    } catch (error) {
      failure = new FlashmoonError('gpu', `waiting for the GPU failed: ${messageOf(error)}`);
    }
    await scopesPopped;
    // A lost device allocates nothing, and so never lacks memory.
    if ((failure ?? this.firstError) && this.firstError?.code !== 'memory') {
      await Promise.race([this.lost, new Promise((resolve) => setTimeout(resolve, LOSS_NEWS_MS))]);
    }
    const error = this.loss ?? this.firstError ?? failure;
    this.firstError = undefined;
    if (error) throw error;
  }

  private note(filter: GPUErrorFilter, what: string, { message }: GPUError): void {
    this.firstError ??=
      filter === 'out-of-memory'
        ? new FlashmoonError('memory', `out of GPU memory for ${what}: ${message}`)
        : new FlashmoonError('gpu', `WebGPU refused ${what}: ${message}`);
  }
}
