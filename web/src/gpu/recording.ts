// Work on a caller's own device and buffers, for them to record and submit.
import type { Core } from '../core/core.js';
import { FlashmoonError } from '../error.js';
import { Driver } from './driver.js';
import { Resources } from './resources.js';
import type { GPUCommandEncoder, GPUComputePassEncoder, GPUDevice, Warn } from './types.js';

/** Dispatches with their pipelines, bind groups and scratch memory, fixed once and for all. */
export interface PreparedWork {
  /**
   * Adds the work to an encoder, in a compute pass of its own, or to an open pass, whose pipeline
   * and bind group 0 it changes. It may be recorded any number of times.
   */
  record(target: GPUCommandEncoder | GPUComputePassEncoder): void;
}

interface Dispatch {
  pipeline: GPUComputePipeline;
  bindGroup: GPUBindGroup;
  grid: [number, number, number];
}

export function isGpuDevice(value: unknown): value is GPUDevice {
  return typeof (value as Partial<GPUDevice> | undefined)?.createComputePipeline === 'function';
}

function checkTarget(target: Partial<GPUCommandEncoder & GPUComputePassEncoder> | undefined): void {
  if (target?.beginComputePass ?? target?.dispatchWorkgroups) return;
  throw new FlashmoonError('invalid', 'record takes a GPUCommandEncoder or GPUComputePassEncoder');
}

function recordInPass(pass: GPUComputePassEncoder, dispatches: Dispatch[]): void {
  for (const { pipeline, bindGroup, grid } of dispatches) {
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, bindGroup);
    pass.dispatchWorkgroups(...grid);
  }
}

/** Of the matrix units. It takes a whole driver, which the caller's own work never meets. */
async function passesCheck(core: Core, device: GPUDevice, onWarning?: Warn): Promise<boolean> {
  const driver = new Driver(device, core.values);
  const warnings: string[] = [];
  driver.warn = (warning) => warnings.push(warning);
  const id = core.callSync<number>('open_device', { driver });
  await core.call('check_matrix_units', { device: id }).finally(() => core.release(id));
  for (const warning of warnings) onWarning?.(warning);
  return warnings.length === 0;
}

/** A device in the core, where its pipelines are cached. */
export class Recorder {
  private readonly id: number;

  private constructor(
    private readonly core: Core,
    driver: Resources,
  ) {
    this.id = core.callSync('open_device', { driver });
  }

  static async open(core: Core, device: GPUDevice, onWarning?: Warn): Promise<Recorder> {
    if (!isGpuDevice(device)) throw new FlashmoonError('invalid', 'device must be a GPUDevice');
    const driver = new Resources(device);
    if (driver.matrixUnits) driver.hasPassedChecks = await passesCheck(core, device, onWarning);
    return new Recorder(core, driver);
  }

  prepare(name: string, request: object): PreparedWork {
    const dispatches = this.core.callSync<Dispatch[]>(name, { ...request, device: this.id });
    return {
      record(target) {
        checkTarget(target);
        if (!('beginComputePass' in target)) return recordInPass(target, dispatches);
        const pass = target.beginComputePass({ label: 'flashmoon' });
        recordInPass(pass, dispatches);
        pass.end();
      },
    };
  }

  dispose(): void {
    this.core.release(this.id);
  }
}
