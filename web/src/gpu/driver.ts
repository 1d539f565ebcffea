// The C++ runtime's driver on JavaScript's WebGPU. src/gpu/js_driver.cpp is the caller.
import type { Values } from '../core/values.js';
import { Faults } from './faults.js';
import { Readbacks, Staging } from './readbacks.js';
import { FOR_READING, Resources } from './resources.js';

/** A command is six doubles: [DISPATCH, pipeline, bind group, x, y, z], or else a copy's. */
const COMMAND_LENGTH = 6;
const DISPATCH = 0;

export class Driver extends Resources {
  /** What a readback costs when the GPU is idle. The runner queues enough steps to hide it. */
  readbackSeconds = 0;

  private readonly faults: Faults;
  private readonly readbacks = new Readbacks();

  constructor(
    device: GPUDevice,
    private readonly values: Values,
  ) {
    super(device);
    this.faults = new Faults(device);
  }

  async measureReadback(): Promise<void> {
    const staging = this.createStaging(4);
    const times: number[] = [];
    while (times.length < 3) {
      const start = performance.now();
      this.write(this.bufferToFill(staging), 0, new Uint8Array(4));
      await this.untilReadable(staging);
      times.push(performance.now() - start);
    }
    this.releaseBuffer(staging);
    this.readbackSeconds = times.sort((a, b) => a - b)[1] / 1000;
  }

  override createBuffer(size: number, usage?: number, onFailure?: () => void): GPUBuffer {
    const create = (): GPUBuffer => super.createBuffer(size, usage);
    return this.faults.watch('out-of-memory', `a buffer of ${size} bytes`, create, onFailure);
  }

  createStaging(size: number): Staging {
    return new Staging(size);
  }

  override releaseBuffer(held: GPUBuffer | Staging): void {
    const buffer = held instanceof Staging ? held.buffer : held;
    if (!buffer) return;
    this.readbacks.forget(buffer);
    buffer.destroy();
  }

  /** A valid shader that is too much for the driver is an internal error. */
  override createPipeline(wgsl: string, label: string): GPUComputePipeline {
    const what = `the shader '${label}'`;
    return this.faults.watch('internal', what, () =>
      this.faults.watch('validation', what, () => super.createPipeline(wgsl, label)),
    );
  }

  override createBindGroup(
    pipeline: GPUComputePipeline,
    resources: GPUBufferBinding[],
  ): GPUBindGroup {
    return this.faults.watch('validation', 'a binding', () =>
      super.createBindGroup(pipeline, resources),
    );
  }

  override write(buffer: GPUBuffer, offset: number, bytes: Uint8Array): void {
    this.faults.watch('validation', 'a write', () => super.write(buffer, offset, bytes));
  }

  submit({ buffer, byteOffset, length }: Uint8Array): void {
    if (length === 0) return;
    const commands = new Float64Array(buffer, byteOffset, length / 8);
    this.faults.watch('validation', 'a submit', () =>
      this.device.queue.submit([this.encode(commands)]),
    );
  }

  untilReadable(staging: Staging): Promise<void> {
    const buffer = staging.buffer!;
    const mapping = this.faults.watch('validation', 'a read', () => this.readbacks.map(buffer));
    // Destroying a device unmaps its buffers at once, and says so later.
    const stillMapped = Promise.all([mapping, this.faults.heard()]).then(() => {
      if (buffer.mapState !== 'mapped') throw new Error('the result is no longer mapped');
    });
    return this.faults.settle(stillMapped);
  }

  read(staging: Staging, offset: number, to: Uint8Array): void {
    this.readbacks.read(staging.buffer!, offset, to);
  }

  untilIdle(): Promise<void> {
    return this.faults.settle(this.device.queue.onSubmittedWorkDone());
  }

  /** Dawn under Node aborts a process that exits while one of its promises is pending. */
  async untilNothingIsPending(): Promise<void> {
    await Promise.all([this.faults.heard(), this.readbacks.allMapped()]);
  }

  private bufferToFill(staging: Staging): GPUBuffer {
    if (!staging.buffer || staging.isBroken) {
      this.releaseBuffer(staging);
      staging.isBroken = false;
      staging.buffer = this.createBuffer(
        staging.size,
        FOR_READING,
        () => (staging.isBroken = true),
      );
    }
    this.readbacks.expect(staging.buffer);
    return staging.buffer;
  }

  private encode(commands: Float64Array): GPUCommandBuffer {
    const object = <Type>(at: number): Type => this.values.get(commands[at]) as Type;
    const encoder = this.device.createCommandEncoder();
    let pass: GPUComputePassEncoder | undefined;
    let pipeline: GPUComputePipeline | undefined;
    for (let at = 0; at < commands.length; at += COMMAND_LENGTH) {
      if (commands[at] === DISPATCH) {
        pass ??= encoder.beginComputePass();
        if (pipeline !== object(at + 1))
          pass.setPipeline((pipeline = object<GPUComputePipeline>(at + 1)));
        pass.setBindGroup(0, object<GPUBindGroup>(at + 2));
        pass.dispatchWorkgroups(commands[at + 3], commands[at + 4], commands[at + 5]);
      } else {
        pass?.end();
        pass = pipeline = undefined;
        const [from, target] = [object<GPUBuffer>(at + 1), object<GPUBuffer | Staging>(at + 2)];
        const to = target instanceof Staging ? this.bufferToFill(target) : target;
        const [fromOffset, toOffset, bytes] = commands.subarray(at + 3, at + COMMAND_LENGTH);
        encoder.copyBufferToBuffer(from, fromOffset, to, toOffset, bytes);
      }
    }
    pass?.end();
    return encoder.finish();
  }
}
