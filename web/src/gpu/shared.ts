// The devices that attention on host tensors runs on, each opened once in each core.
import type { Core } from '../core/core.js';
import { oneAtATime } from '../core/queue.js';
import { FlashmoonError } from '../error.js';
import { checkChoice, requestDevice, type DeviceChoice } from './adapter.js';
import { Driver } from './driver.js';
import { lossError } from './faults.js';
import { isGpuDevice } from './recording.js';
import type { Warn } from './types.js';

/** Runs a job with the core's number for the device. Jobs take turns, and so keep their errors. */
type Turns = <Result>(
  job: (id: number | undefined) => Promise<Result>,
  onWarning?: Warn,
) => Promise<Result>;

/** A device has one stack of error scopes, so its cores wait in one line. */
interface DeviceInUse {
  inTurn: ReturnType<typeof oneAtATime>;
  turnsByCore: Map<Core, Turns>;
}

const devicesInUse = new WeakMap<GPUDevice, DeviceInUse>();
const ownDevices = new Map<DeviceChoice, Promise<GPUDevice | undefined>>();

async function openOwnDevice(choice: 'auto' | 'gpu'): Promise<GPUDevice | undefined> {
  try {
    const device = await requestDevice(choice);
    void device.lost.then(() => ownDevices.delete(choice));
    return device;
  } catch (error) {
    if (choice === 'auto' && error instanceof FlashmoonError) return undefined;
    ownDevices.delete(choice);
    throw error;
  }
}

function findDevice(choice: DeviceChoice): Promise<GPUDevice | undefined> | undefined {
  checkChoice(choice, "'auto', 'cpu', 'gpu' or a GPUDevice");
  if (choice !== 'cpu' && !ownDevices.has(choice)) ownDevices.set(choice, openOwnDevice(choice));
  return ownDevices.get(choice);
}

function openInCore(core: Core, device: GPUDevice, { inTurn }: DeviceInUse): Turns {
  const driver = new Driver(device, core.values);
  const id = core.callSync<number>('open_device', { driver });
  let loss: FlashmoonError | undefined;
  void device.lost.then((info) => {
    loss = lossError(info);
    return inTurn(() => Promise.resolve(core.release(id)));
  });
  return (job, onWarning) =>
    inTurn(() => {
      driver.warn = (warning) => onWarning?.(warning);
      return loss ? Promise.reject(loss) : job(id);
    });
}

export async function turnsOn(core: Core, choice: DeviceChoice | GPUDevice): Promise<Turns> {
  const device = isGpuDevice(choice) ? choice : await findDevice(choice);
  if (!device) return (job) => job(undefined);
  const inUse: DeviceInUse = devicesInUse.get(device) ?? {
    inTurn: oneAtATime(),
    turnsByCore: new Map(),
  };
  devicesInUse.set(device, inUse);
  const turns = inUse.turnsByCore.get(core) ?? openInCore(core, device, inUse);
  inUse.turnsByCore.set(core, turns);
  return turns;
}
