// Opens the device that a worker's model or benchmark runs on.
import type { Core } from '../core/core.js';
import { requestDevice } from './adapter.js';
import { Driver } from './driver.js';
import type { Warn } from './types.js';

export interface OpenGpu {
  /** The core's number for it. */
  id: number;
  /** After this, the process may exit without `close`. */
  untilNothingIsPending(): Promise<void>;
  close(): void;
}

export async function openGpu(
  core: Core,
  choice: 'auto' | 'gpu',
  onWarning?: Warn,
): Promise<OpenGpu> {
  const driver = new Driver(await requestDevice(choice), core.values);
  if (onWarning) driver.warn = onWarning;
  await driver.measureReadback().catch((error) => {
    driver.device.destroy();
    throw error;
  });
  const id = core.callSync<number>('open_device', { driver });
  return {
    id,
    untilNothingIsPending: () => driver.untilNothingIsPending(),
    close() {
      core.release(id);
      driver.device.destroy();
    },
  };
}
