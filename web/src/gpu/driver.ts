// The C++ runtime's driver on JavaScript's WebGPU. src/gpu/js_driver.cpp is the caller.
import type { Values } from '../core/values.js';
import { Faults } from './faults.js';
import { Readbacks } from './readbacks.js';
import { Resources } from './resources.js';

/** A command is six doubles: [DISPATCH, pipeline, bind group, x, y, z], or else a copy's. */
const COMMAND_LENGTH = 6;
const DISPATCH = 0;

export class Driver extends Resources {
  /** What a readback costs when the GPU is idle. The runner queues enough steps to hide it. */
  readbackSeconds = 0;

  private readonly faults: Faults;
  private readonly readbacks = new Readbacks();
  private readonly readbackBuffers = new WeakSet<GPUBuffer>();

  constructor(
    device: GPUDevice,
    private readonly values: Values,
  ) {
    super(device);
    this.faults = new Faults(device);
  }

  async measureReadback(): Promise<void> {
    const buffer = this.createBuffer(4, true);
    const times: number[] = [];
    while (times.length < 3) {
      const start = performance.now();
      this.readbacks.expect(buffer);
      this.write(buffer, 0, new Uint8Array(4));
      await this.untilReadable(buffer);
      times.push(performance.now() - start);
    }
    this.releaseBuffer(buffer);
    this.readbackSeconds = times.sort((a, b) => a - b)[1] / 1000;
  }

  override createBuffer(size: number, isReadback: boolean): GPUBuffer {
    const buffer = this.faults.watch('out-of-memory', `a buffer of ${size} bytes`, () =>
      super.createBuffer(size, isReadback),
    );
    if (isReadback) this.readbackBuffers.add(buffer);
    return buffer;
  }

  override releaseBuffer(buffer: GPUBuffer): void {
    this.readbacks.forget(buffer);
    buffer.destroy();
  }

  override createPipeline(wgsl: string, label: string): GPUComputePipeline {
    return this.faults.watch('validation', `the shader '${label}'`, () =>
      super.createPipeline(wgsl, label),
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

  untilReadable(buffer: GPUBuffer): Promise<void> {
    return this.faults.settle(
      this.faults.watch('validation', 'a read', () => this.readbacks.map(buffer)),
    );
  }

  read(buffer: GPUBuffer, offset: number, to: Uint8Array): void {
    this.readbacks.read(buffer, offset, to);
  }

  untilIdle(): Promise<void> {
    return this.faults.settle(this.device.queue.onSubmittedWorkDone());
  }

  /** Dawn under Node aborts a process that exits while one of its promises is pending. */
  async untilNothingIsPending(): Promise<void> {
    await Promise.all([this.faults.heard(), this.readbacks.allMapped()]);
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
        const [from, to] = [object<GPUBuffer>(at + 1), object<GPUBuffer>(at + 2)];
        const [fromOffset, toOffset, bytes] = commands.subarray(at + 3, at + COMMAND_LENGTH);
        if (this.readbackBuffers.has(to)) this.readbacks.expect(to);
        encoder.copyBufferToBuffer(from, fromOffset, to, toOffset, bytes);
      }
    }
    pass?.end();
    return encoder.finish();
  }
}
