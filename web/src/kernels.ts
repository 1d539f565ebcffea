// flashmoon/kernels: one op runs on the CPU, on a GPU, or through its f64 oracle.
import { modelCore } from './core/model-core.js';
import { Recorder, type PreparedWork } from './gpu/recording.js';
import type { GPUDevice } from './gpu/types.js';
import type { Op } from './ops.js';
import { allowOnly } from './options.js';
import type { GpuTensor, Tensor } from './tensor.js';

export { FlashmoonError, type ErrorCode } from './error.js';
export type { PreparedWork } from './gpu/recording.js';
export type * from './ops.js';
export type * from './tensor.js';

/** On wasm SIMD. The default for `threads`, 0, is one for each core, up to 16. */
export async function runOp(op: Op<Tensor>, options: { threads?: number } = {}): Promise<void> {
  allowOnly(options, ['threads']);
  await (await modelCore()).call('run_op', { op, threads: options.threads });
}

/** The oracle: the definition in f64, rounded once. Its float operands may also be f64. */
export async function runReferenceOp(op: Op<Tensor>): Promise<void> {
  await (await modelCore()).call('run_reference_op', { op });
}

/** [positions, D] for D/2 frequencies: each row's cosines, then its sines, times `factor`. */
export async function rotationTable(
  frequencies: ArrayLike<number>,
  positions: number,
  factor = 1,
): Promise<Tensor<Float32Array>> {
  return (await modelCore()).call('rotation_table', { frequencies, positions, factor });
}

/** The kernels on a caller's device and buffers. Once made, it never submits or takes an error. */
export class GpuKernels {
  private constructor(private readonly recorder: Recorder) {}

  /** If the device has matrix units, this runs a check of them, and warns should they fail. */
  static async create(
    device: GPUDevice,
    { onWarning }: { onWarning?: (warning: string) => void } = {},
  ): Promise<GpuKernels> {
    return new GpuKernels(await Recorder.open(await modelCore(), device, onWarning));
  }

  /** Lengths and token ids out of range cannot be reported from a GPU; their rows are skipped. */
  prepare(op: Op<GpuTensor>): PreparedWork {
    return this.recorder.prepare('prepare_op', { op });
  }

  /** Forgets the device and the cached pipelines. Work that has been prepared stays valid. */
  dispose(): void {
    this.recorder.dispose();
  }
}
