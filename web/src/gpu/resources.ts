// The half of a driver that makes things. It is all that recording into a caller's encoder takes,
// and it leaves the device's error scopes and handlers alone.
import { describeAdapter, type AdapterInfo } from './adapter.js';
import { matrixUnitsOf, type MatrixUnits } from './matrix-units.js';
import type { Warn } from './types.js';

// Node has no global GPUBufferUsage.
const [MAP_READ, COPY_SRC, COPY_DST, UNIFORM, STORAGE] = [0x1, 0x4, 0x8, 0x40, 0x80];
const FOR_COMPUTING = COPY_DST | COPY_SRC | UNIFORM | STORAGE;
export const FOR_READING = COPY_DST | MAP_READ;

/** src/gpu/js_driver.cpp is the caller. */
export class Resources {
  readonly info: AdapterInfo;
  readonly subgroups: boolean;
  readonly matrixUnits?: MatrixUnits;
  /** Whether the kernels on those units need no check of their own. */
  hasPassedChecks = false;
  warn: Warn = () => {};

  constructor(readonly device: GPUDevice) {
    this.info = describeAdapter(device.adapterInfo);
    this.subgroups = device.features.has('subgroups');
    this.matrixUnits = matrixUnitsOf(device);
  }

  createBuffer(size: number, usage = FOR_COMPUTING): GPUBuffer {
    return this.device.createBuffer({ size, usage });
  }

  /** A recorded command may still need the buffer, so it is left to the collector. */
  releaseBuffer(buffer: GPUBuffer): void {
    void buffer;
  }

  createPipeline(wgsl: string, label: string): GPUComputePipeline {
    const code = this.subgroups ? `enable subgroups;\n${wgsl}` : wgsl;
    const module = this.device.createShaderModule({ code, label });
    const compute = { module, entryPoint: 'main' };
    return this.device.createComputePipeline({ compute, label, layout: 'auto' });
  }

  createBindGroup(pipeline: GPUComputePipeline, resources: GPUBufferBinding[]): GPUBindGroup {
    const entries = resources.map((resource, binding) => ({ binding, resource }));
    return this.device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
  }

  write(buffer: GPUBuffer, offset: number, bytes: Uint8Array): void {
    // Dawn under Node crashes on a view of shared memory.
    this.device.queue.writeBuffer(buffer, offset, bytes.slice());
  }
}
