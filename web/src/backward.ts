// flashmoon/backward: attention's backward pass. "d" before a name means the loss's gradient by it.
import type {
  AttentionOptions,
  GpuAttentionOptions,
  ReferenceAttentionOptions,
} from './attention.js';
import { backwardCore } from './core/backward-core.js';
import { Recorder, type PreparedWork } from './gpu/recording.js';
import { turnsOn } from './gpu/shared.js';
import type { GPUDevice } from './gpu/types.js';
import { withIndexTensors } from './placement.js';
import type { GpuTensor, Tensor } from './tensor.js';

export { FlashmoonError, type ErrorCode } from './error.js';
export type { PreparedWork } from './gpu/recording.js';
export type * from './tensor.js';

export interface BackwardInputs<Input = Tensor> {
  q: Input;
  k: Input;
  v: Input;
  /** What the forward call gave. */
  out: Input;
  lse: Input;
  dout: Input;
  /** If the loss depends on lse too, as when parts are merged. */
  dlse?: Input;
}

/** Each has its tensor's shape. Padding, and rows that see no key, get zeros. */
export interface Gradients<Output = Tensor> {
  dq: Output;
  dk: Output;
  dv: Output;
  /** f32 [H], with `sinks`. */
  dsinks?: Output;
}

/** Those of the forward call. Pages and an 8-bit cache are refused. */
export interface BackwardOptions extends Omit<AttentionOptions, 'out'> {
  /** Receive the results, in any float type and layout. The default is new tensors like q, k and v. */
  gradients?: Gradients;
}

export interface GpuBackwardOptions extends Omit<GpuAttentionOptions, 'out' | 'lse'> {
  /** Receive the results. Each needs a buffer to itself. */
  gradients: Gradients<GpuTensor>;
}

/** On typed arrays, which must not change until it has finished. */
export async function attentionBackward(
  inputs: BackwardInputs,
  options: BackwardOptions = {},
): Promise<Gradients> {
  const request = { inputs: { ...inputs }, options: withIndexTensors(options) };
  const [choice, onWarning] = [options?.device ?? 'auto', options?.onWarning];
  const core = await backwardCore();
  const inTurn = await turnsOn(core, choice);
  return inTurn((device) => core.call('attention_backward', { ...request, device }), onWarning);
}

/** The oracle, in f64, which its inputs may be too. It computes out and lse for itself. */
export async function referenceAttentionBackward(
  inputs: Omit<BackwardInputs, 'out' | 'lse'>,
  options: ReferenceAttentionOptions = {},
): Promise<Gradients<Tensor<Float64Array>>> {
  const request = { inputs: { ...inputs }, options: withIndexTensors(options) };
  return (await backwardCore()).call('reference_attention_backward', request);
}

/** The same on a caller's device and buffers. Once made, it never submits or takes an error. */
export class GpuAttentionBackward {
  private constructor(private readonly recorder: Recorder) {}

  /** If the device has matrix units, this runs a check of them, and warns should they fail. */
  static async create(
    device: GPUDevice,
    { onWarning }: Pick<AttentionOptions, 'onWarning'> = {},
  ): Promise<GpuAttentionBackward> {
    return new GpuAttentionBackward(await Recorder.open(await backwardCore(), device, onWarning));
  }

  /** Checks the call, and compiles what is new in it. */
  prepare(inputs: BackwardInputs<GpuTensor>, options: GpuBackwardOptions): PreparedWork {
    return this.recorder.prepare('prepare_attention_backward', { inputs, options });
  }

  /** Forgets the device and the cached pipelines. Work that has been prepared stays valid. */
  dispose(): void {
    this.recorder.dispose();
  }
}
